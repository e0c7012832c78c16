// Dense layers and activations.
#pragma once

#include "scratch.h"

namespace textnn {

// It works in place.
using Activation = void (*)(float* values, size_t count);
Activation activation_named(std::string_view name);

// y = Wx + b. A row's result has the same bits whatever rows are beside it.
class Dense {
 public:
  Dense(const Matrix<const float>& weight, const Array<float>& bias);  // (outputs, inputs) and (outputs,)

  size_t inputs() const { return inputs_; }
  size_t outputs() const { return outputs_; }
  // The room that a row of the result needs.
  size_t padded() const { return bias_.size(); }

  void apply(const Table& x, Scratch&, float* y, size_t y_stride) const;

 private:
  size_t inputs_, outputs_, stride_;
  Aligned<float> rows_;  // one for each input
  Aligned<float> bias_;
};

}  // namespace textnn
