// What the compiled classifiers have in common. Any number of threads may share one.
#pragma once

#include "heads.h"

namespace textnn {

class Model {
 public:
  virtual ~Model() = default;

  virtual size_t outputs() const = 0;

  // Writes (texts, outputs), and returns how many texts `max_tokens` cut short.
  virtual size_t logits(Texts texts, Matrix<float> out) const = 0;

  // Appends the answers of a head that has all the outputs, and returns the same count.
  virtual size_t answer(Texts texts, const Head& head, const Question& question, Answers& answers) const {
    constexpr size_t kMostTexts = 96, kMostLogits = 1 << 22;  // that are held at once
    const size_t together = std::clamp<size_t>(kMostLogits / outputs(), 1, kMostTexts);
    std::vector<float> values(std::min(texts.size(), together) * outputs());
    size_t truncated = 0;
    for (size_t first = 0; first < texts.size(); first += together) {
      const size_t rows = std::min(texts.size() - first, together);
      truncated += logits({texts.data() + first, rows}, {values.data(), rows, outputs()});
      head.answer({values.data(), rows, outputs()}, question, answers);
    }
    return truncated;
  }
};

}  // namespace textnn
