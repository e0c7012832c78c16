// What a thread knows of the words that it has met, none of which ever changes.
#pragma once

#include "hash_table.h"

namespace textnn {

// Each word has a place, and there a row of numbers and its n-grams in each index of characters.
class WordCache {
 public:
  static constexpr int32_t kPadding = 0;  // the place of a row of zeros

  // It can make room for `least` words, however wide they are.
  WordCache(size_t row_width, size_t indexes, size_t least)
      : ngrams(indexes), row_width_(row_width), capacity_(std::max(kRowBytes / bytes_of_a_word(), 2 * (least + 1))) {
    rows_.reserve(capacity_ * row_width);  // so that they never move
    rows_.resize(row_width);
    for (Ragged& spellings : ngrams) spellings.end_row();
  }

  bool has_room(size_t words) const {
    size_t ids = 0;
    for (const Ragged& spellings : ngrams) ids += spellings.ids.size();
    return size() + words <= capacity_ && ids * sizeof(int32_t) <= kNgramBytes;
  }

  // A full cache keeps the half that came first, which holds the common words. Now and then it starts afresh, in case
  // other words have become the common ones.
  void make_room(size_t words) {
    if (has_room(words)) return;
    keep_first(++times_full_ % kHalvings ? (size() + 1) / 2 : 1);
    if (!has_room(words)) keep_first(1);
  }

  void prefetch_place(uint64_t hash) const { places_.prefetch_slot(hash); }

  // A word that is new gets the next place, and joins `fresh`.
  int32_t place_of(uint64_t hash, std::string_view word) {
    const uint32_t place = places_.insert(hash, uint32_t(size()));
    if (place == size()) {
      hashes_.push_back(hash);
      fresh.push_back(word);
    }
    return int32_t(place);
  }

  // Gives the fresh words rows of zeros, and returns the first.
  float* add_fresh_rows() {
    rows_.resize(size() * row_width_);
    return rows_.data() + (size() - fresh.size()) * row_width_;
  }

  const float* row(int32_t place) const { return rows_.data() + place * row_width_; }
  Table columns(size_t first, size_t width) const { return {rows_.data() + first, size(), width, row_width_}; }

  std::vector<std::string_view> fresh;  // the words whose rows and n-grams are still to be made
  std::vector<Ragged> ngrams;

 private:
  static constexpr size_t kRowBytes = 28 << 20, kNgramBytes = 4 << 20;
  static constexpr size_t kHalvings = 16;

  size_t bytes_of_a_word() const { return row_width_ * sizeof(float) + 64; }  // with its share of `places_`

  size_t size() const { return hashes_.size(); }

  void keep_first(size_t count) {
    hashes_.resize(count);
    rows_.resize(count * row_width_);
    for (Ragged& spellings : ngrams) {
      spellings.offsets.resize(count + 1);
      spellings.ids.resize(spellings.offsets.back());
    }
    places_.clear();
    for (size_t place = 1; place < count; ++place) places_.insert(hashes_[place], uint32_t(place));
  }

  size_t row_width_, capacity_, times_full_ = 0;
  std::vector<uint64_t> hashes_{0};  // of each place, of which the first is the padding
  HashTable places_;
  Aligned<float> rows_;
};

}  // namespace textnn
