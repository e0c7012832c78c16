// From texts to logits, for the parts of a classifier that share a tokenizer.
#pragma once

#include "model.h"
#include "parts.h"
#include "pool.h"
#include "tokenizer.h"

namespace textnn {

class Classifier : public Model {
 public:
  Classifier(std::shared_ptr<const Tokenizer> tokenizer, size_t max_tokens, std::vector<Part> parts, size_t outputs);
  ~Classifier() override;

  size_t outputs() const override { return outputs_; }
  size_t logits(Texts texts, Matrix<float> out) const override;
  // For parts that are `given` inputs: `given` holds each text's, for all the parts side by side.
  size_t logits(Texts texts, Matrix<const float> given, Matrix<float> out) const;

 private:
  struct Text;
  struct Workspace;

  // Something that reads words, and where its columns start in each word's row of the cache.
  struct CharacterBags {
    BagGroup bags;
    size_t word_column;
  };
  struct PlacedEncoder {
    const Encoder* encoder;
    size_t word_column, input_column;
  };

  void group_bags();
  std::unique_ptr<Workspace> new_workspace() const;
  size_t tokenize_some(Texts texts, Workspace&) const;
  void meet_words_together(size_t texts, Workspace&) const;
  void find_places(const Text&, size_t first, size_t end, Workspace&) const;
  void describe_fresh_words(Workspace&) const;
  void encode(const Text&, Workspace&, float* inputs) const;
  void add_given(const float* given, float* inputs) const;
  void read_stretch(const Text&, size_t first, size_t end, Workspace&, float* inputs) const;

  std::shared_ptr<const Tokenizer> tokenizer_;
  size_t max_tokens_, outputs_;
  std::vector<Part> parts_;
  std::vector<BagGroup> word_bags_;
  std::vector<CharacterBags> character_bags_;
  std::vector<PlacedEncoder> encoders_;
  size_t input_width_ = 0;  // of all parts, side by side
  size_t given_width_ = 0;  // likewise
  size_t word_width_ = 0;   // of a word's row
  size_t context_ = 0;      // the most that any encoder needs
  mutable Pool<Workspace> workspaces_;
};

}  // namespace textnn
