// What a thread knows of the words that it has met, none of which ever changes.
#pragma once

#include "hash_table.h"

namespace textnn {

// Each word has a place, and there a row of numbers and its n-grams in each index of characters.
// The cache starts afresh when it is full, and the common words are soon back.
class WordCache {
 public:
  static constexpr int32_t kPadding = 0;  // the place of a row of zeros

  // Once cleared, it has room for `least` words, however wide they are.
  WordCache(size_t row_width, size_t indexes, size_t least)
      : ngrams(indexes), row_width_(row_width), capacity_(std::max(kRowBytes / bytes_of_a_word(), 2 * least)) {
    rows_.reserve(capacity_ * row_width);  // so that they never move
    clear();
  }

  void clear() {
    places_ = {};
    size_ = 1;
    rows_.assign(row_width_, 0);
    for (Ragged& spellings : ngrams) {
      spellings = {};
      spellings.end_row();
    }
  }

  bool has_room(size_t words) const {
    size_t ids = 0;
    for (const Ragged& spellings : ngrams) ids += spellings.ids.size();
    return size_ + words <= capacity_ && ids * sizeof(int32_t) <= kNgramBytes;
  }

  void prefetch_place(uint64_t hash) const { places_.prefetch_slot(hash); }

  // A word that is new gets the next place, and joins `fresh`.
  int32_t place_of(uint64_t hash, std::string_view word) {
    const uint32_t place = places_.insert(hash, uint32_t(size_));
    if (place == size_) {
      ++size_;
      fresh.push_back(word);
    }
    return int32_t(place);
  }

  // Gives the fresh words rows of zeros, and returns the first.
  float* add_fresh_rows() {
    rows_.resize(size_ * row_width_);
    return rows_.data() + (size_ - fresh.size()) * row_width_;
  }

  const float* row(int32_t place) const { return rows_.data() + place * row_width_; }
  Table columns(size_t first, size_t width) const { return {rows_.data() + first, size_, width, row_width_}; }

  std::vector<std::string_view> fresh;  // the words whose rows and n-grams are still to be made
  std::vector<Ragged> ngrams;

 private:
  static constexpr size_t kRowBytes = 28 << 20, kNgramBytes = 4 << 20;

  size_t bytes_of_a_word() const { return row_width_ * sizeof(float) + 64; }  // with its share of `places_`

  size_t row_width_, capacity_, size_ = 0;
  HashTable places_;
  Aligned<float> rows_;
};

}  // namespace textnn
