// A part of a classifier, as engine.py describes it. Its twin is the part's torch module.
#pragma once

#include "bags.h"
#include "encoders.h"

namespace textnn {

// A network's inputs are its encoding and its bags, side by side. With no layers they are added, and are the logits.
struct Part {
  // Checks that everything fits together, and gives the inputs their columns from `first` on.
  void lay_out(size_t first, size_t labels);
  // Adds the part's share to the logits of some texts, given the inputs of all parts.
  void add_logits(const Table& inputs, Scratch&, Matrix<float> logits) const;

  float weight = 1;
  std::shared_ptr<const Encoder> encoder;
  std::vector<Bag> bags;
  size_t given = 0;           // how many more inputs, the last, the caller works out for each text
  Array<float> bias;          // where there are no layers
  std::vector<Dense> layers;  // the last is the output
  Activation activate = nullptr;
  bool residual = false, shortcut = false;

  size_t column = 0, width = 0;  // of its inputs
};

}  // namespace textnn
