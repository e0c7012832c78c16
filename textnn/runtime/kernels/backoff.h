// One call from texts to their scores under a back-off n-gram model. The twin is `LanguageModel._plain_scores`.
#pragma once

#include <cmath>

#include "hash_table.h"
#include "tokenizer.h"

namespace textnn {

// The n-grams of one order, as backoff.py stores them.
struct Ngrams {
  Array<int64_t> keys;
  Array<float> log_probs, backoffs;
};

// The log-probabilities by which an unknown word is spelt.
struct Spelling {
  std::unordered_map<uint32_t, double> characters;
  double end, unseen;
};

struct Score {
  double perplexity() const { return std::exp(std::min(-log_prob / tokens, 700.0)); }
  double fluency() const { return gain / tokens; }

  double log_prob = 0;
  double gain = 0;  // over the words' own frequencies
  size_t tokens = 0, unknown = 0;
};

class Backoff;

class BackoffScorer {
 public:
  BackoffScorer(const std::vector<Ngrams>& orders, std::shared_ptr<const Tokenizer> tokenizer, Texts words,
                Spelling spelling, Array<float> unigrams, double unknown_fluency);

  std::vector<Score> score(Texts texts, bool spelling) const;

 private:
  struct Workspace;

  void add_text(std::string_view text, bool spelling, Workspace& w, Score& totals) const;
  void add_line(bool spelling, Workspace& w, Score& totals) const;
  double spelt(std::string_view word) const;

  std::shared_ptr<const Backoff> model_;
  std::shared_ptr<const Tokenizer> tokenizer_;
  HashTable ids_;
  Spelling spelling_;
  Array<float> unigrams_;
  double unknown_fluency_;
};

}  // namespace textnn
