// N-gram hashes, version 1, and their look-up among a model's sorted keys. The twin is ngrams.py.
#pragma once

#include "memory.h"

namespace textnn {

// Hashed words or characters, between the marks of a start and an end.
class Symbols {
 public:
  template <typename At>
  void assign(size_t count, At symbol_at) {
    marked_.resize(count + 2);
    for (size_t i = 0; i < count; ++i) marked_[i + 1] = symbol_at(i);
    marked_.front() = kStart, marked_.back() = kEnd;
  }
  void spell(std::string_view word);
  uint64_t operator[](size_t i) const { return marked_[i + 1]; }
  const std::vector<uint64_t>& marked() const { return marked_; }

 private:
  static constexpr uint64_t kStart = 0xA0761D6478BD642F, kEnd = 0xE7037ED1A0B428DB;
  std::vector<uint64_t> marked_;
};

class NgramIndex {
 public:
  NgramIndex(bool words, std::vector<int> sizes, std::vector<int> skips, Array<uint64_t> keys);

  size_t size() const { return keys_.size(); }

  // Appends the id of each known n-gram, as often as it occurs.
  void find(const Symbols& symbols, std::vector<int32_t>& ids) const;

  // Appends a row for each word: the same of its characters. The words' look-ups overlap.
  void spell(Texts words, Symbols& symbols, Ragged& out) const;

  const bool of_words;

 private:
  class Lookups;

  std::vector<int> sizes_, skips_;
  Array<uint64_t> keys_;
  Aligned<uint32_t> directory_;  // from a hash's first bits to the first key that has them
  int shift_ = 63;
};

// Each text's distinct n-grams in order, weighted by their counts. The texts' ids are places among the hashed words.
Ragged count_word_ngrams(const NgramIndex& index, Array<uint64_t> words, Array<int32_t> ids, Array<int64_t> offsets);

}  // namespace textnn
