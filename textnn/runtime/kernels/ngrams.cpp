#include "ngrams.h"

#include <numeric>

#include "tally.h"
#include "tokenizer.h"

namespace textnn {
namespace {

constexpr uint64_t kMultiplier = 0x9E3779B97F4A7C15;
constexpr int kLongest = 32;  // n-gram, or skip

}  // namespace

void Symbols::spell(std::string_view word) {
  marked_.assign(1, kStart);
  for (const char *at = word.data(), *end = at + word.size(); at < end;) {
    const uint64_t spread = (next_point(at) + uint64_t(1)) * kMultiplier;
    marked_.push_back(spread ^ spread >> 29);
  }
  marked_.push_back(kEnd);
}

NgramIndex::NgramIndex(bool words, std::vector<int> sizes, std::vector<int> skips, Array<uint64_t> keys)
    : of_words(words), sizes_(std::move(sizes)), skips_(std::move(skips)), keys_(keys) {
  const auto in_range = [](int n) { return n >= 1 && n <= kLongest; };
  check(std::all_of(sizes_.begin(), sizes_.end(), in_range) && std::all_of(skips_.begin(), skips_.end(), in_range),
        "an n-gram's size is out of range");
  std::sort(sizes_.begin(), sizes_.end());
  sizes_.erase(std::unique(sizes_.begin(), sizes_.end()), sizes_.end());
  const uint64_t *first = keys_.data(), *end = first + size();
  check(size() < INT32_MAX && std::is_sorted(first, end), "the n-grams are out of order");
  while (size() >> (65 - shift_)) --shift_;  // one or two keys for each entry
  directory_.resize((size_t(1) << (64 - shift_)) + 1);
  for (const uint64_t* key = first; key < end; ++key) ++directory_[(*key >> shift_) + 1];
  std::partial_sum(directory_.begin(), directory_.end(), directory_.begin());
}

// A look-up is two cache misses, so each is started for a whole block of hashes before any is waited for.
class NgramIndex::Lookups {
 public:
  // It appends the ids that it finds, and if there are `offsets`, where each row ends.
  Lookups(const NgramIndex& index, std::vector<int32_t>& ids, std::vector<int64_t>* offsets)
      : index_(index), ids_(ids), offsets_(offsets) {}

  void add_ngrams(const Symbols& symbols) {
    const uint64_t* marked = symbols.marked().data();
    const size_t length = symbols.marked().size();
    for (const size_t size : index_.sizes_) {
      if (size > length) break;
      if (size == 1) {
        add(marked + 1, length - 2, [](const uint64_t* at) { return *at; });  // a mark alone is no n-gram
        continue;
      }
      add(marked, length - size + 1, [size](const uint64_t* at) {
        uint64_t hash = at[0] * kMultiplier + at[1];
        for (size_t i = 2; i < size; ++i) hash = hash * kMultiplier + at[i];
        return hash;
      });
    }
    for (const size_t skip : index_.skips_) {
      if (skip >= length) continue;
      add(marked, length - skip, [skip](const uint64_t* at) { return (kMultiplier + 2 * skip) * at[0] + at[skip]; });
    }
  }

  void end_row() {
    row_ends_[rows_++] = count_;
    if (rows_ == kMostRows) flush();
  }

  void flush() {
    const uint64_t* keys = index_.keys_.data();
    const uint32_t* directory = index_.directory_.data();
    for (size_t i = 0, count = count_, shift = index_.shift_; i < count; ++i) {
      places_[i] = directory[hashes_[i] >> shift];
      prefetch(keys + places_[i]);
    }
    size_t first = 0;
    for (size_t row = 0; row < rows_; first = row_ends_[row++]) {
      append_known(first, row_ends_[row]);
      offsets_->push_back(int64_t(ids_.size()));
    }
    append_known(first, count_);
    count_ = rows_ = 0;
  }

 private:
  static constexpr size_t kBlock = 1024, kMostRows = 64;

  // The hashes of the n-grams that start at so many places.
  template <typename HashAt>
  void add(const uint64_t* symbols, size_t places, HashAt hash_at) {
    const uint32_t* directory = index_.directory_.data();
    const int shift = index_.shift_;
    while (places) {
      const size_t some = std::min(places, kBlock - count_);
      uint64_t* hashes = hashes_ + count_;
      for (size_t i = 0; i < some; ++i) {
        hashes[i] = hash_at(symbols + i);
        prefetch(directory + (hashes[i] >> shift));
      }
      symbols += some;
      places -= some;
      count_ += some;
      if (count_ == kBlock) flush();
    }
  }

  void append_known(size_t first, size_t end) {
    const uint64_t* keys = index_.keys_.data();
    const size_t total = index_.size();
    if (!total) return;
    for (size_t i = first; i < end; ++i) {
      const uint64_t hash = hashes_[i];
      size_t at = places_[i];
      if (at + 4 <= total) {  // nearly always enough, and with no branch to mispredict
        at += (keys[at] < hash) + (keys[at + 1] < hash) + (keys[at + 2] < hash) + (keys[at + 3] < hash);
      }
      while (at < total && keys[at] < hash) ++at;
      const bool is_known = keys[std::min(at, total - 1)] == hash;  // past the end, the last key is less
      places_[i] = uint32_t(at) | (is_known - 1u);
    }
    size_t known = first;
    for (size_t i = first; i < end; ++i) {
      const uint32_t place = places_[i];
      places_[known] = place;
      known += place != UINT32_MAX;
    }
    ids_.insert(ids_.end(), places_ + first, places_ + known);
  }

  const NgramIndex& index_;
  std::vector<int32_t>& ids_;
  std::vector<int64_t>* offsets_;
  uint64_t hashes_[kBlock];
  uint32_t places_[kBlock];
  size_t row_ends_[kMostRows];
  size_t count_ = 0, rows_ = 0;
};

void NgramIndex::find(const Symbols& symbols, std::vector<int32_t>& ids) const {
  Lookups lookups(*this, ids, nullptr);
  lookups.add_ngrams(symbols);
  lookups.flush();
}

void NgramIndex::spell(Texts words, Symbols& symbols, Ragged& out) const {
  Lookups lookups(*this, out.ids, &out.offsets);
  for (const std::string_view word : words) {
    symbols.spell(word);
    lookups.add_ngrams(symbols);
    lookups.end_row();
  }
  lookups.flush();
}

Ragged count_word_ngrams(const NgramIndex& index, Array<uint64_t> words, Array<int32_t> ids, Array<int64_t> offsets) {
  check_ragged(ids, offsets, words.size());
  Ragged counts;
  counts.is_weighted = true;
  Symbols symbols;
  Tally tally;
  std::vector<int32_t> found;
  std::vector<uint64_t> order;
  for (size_t text = 0; text + 1 < offsets.size(); ++text) {
    const int32_t* places = ids.data() + offsets[text];
    symbols.assign(offsets[text + 1] - offsets[text], [&](size_t i) { return words[places[i]]; });
    found.clear();
    index.find(symbols, found);
    tally.add(found.data(), found.size());
    order.clear();
    tally.drain([&](int32_t id, uint32_t count) { order.push_back(uint64_t(id) << 32 | count); });
    std::sort(order.begin(), order.end());
    for (const uint64_t entry : order) {
      counts.ids.push_back(int32_t(entry >> 32));
      counts.weights.push_back(float(uint32_t(entry)));
    }
    counts.end_row();
  }
  return counts;
}

}  // namespace textnn
