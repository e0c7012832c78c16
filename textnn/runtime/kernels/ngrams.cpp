#include "ngrams.h"

#include <numeric>

#include "tally.h"
#include "tokenizer.h"

namespace textnn {
namespace {

constexpr uint64_t kMultiplier = 0x9E3779B97F4A7C15;
constexpr size_t kBlock = 1024;  // hashes that are looked up together
constexpr int kLongest = 32;     // n-gram, or skip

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

void NgramIndex::find(const Symbols& symbols, std::vector<int32_t>& ids) const {
  const uint64_t* marked = symbols.marked_.data();
  const size_t length = symbols.marked_.size();
  const uint32_t* directory = directory_.data();
  const int shift = shift_;
  uint64_t hashes[kBlock];
  size_t count = 0;
  // The hashes at the places from `first` to `end`, a block at a time.
  const auto add = [&](size_t first, size_t end, auto hash_at) {
    while (first < end) {
      const size_t stop = std::min(end, first + kBlock - count);
      for (; first < stop; ++first) prefetch(directory + ((hashes[count++] = hash_at(marked + first)) >> shift));
      if (count == kBlock) look_up(hashes, count, ids), count = 0;
    }
  };
  for (const size_t size : sizes_) {
    if (size > length) break;
    const size_t end = length - size + 1;
    if (size == 1) {
      add(1, end - 1, [](const uint64_t* at) { return *at; });  // a mark alone is no n-gram
      continue;
    }
    add(0, end, [size](const uint64_t* at) {
      uint64_t hash = at[0] * kMultiplier + at[1];
      for (size_t i = 2; i < size; ++i) hash = hash * kMultiplier + at[i];
      return hash;
    });
  }
  for (const size_t skip : skips_) {
    if (skip >= length) continue;
    add(0, length - skip, [skip](const uint64_t* at) { return (kMultiplier + 2 * skip) * at[0] + at[skip]; });
  }
  look_up(hashes, count, ids);
}

// A look-up is two cache misses, so each is started for the whole block before any is waited for.
void NgramIndex::look_up(const uint64_t* hashes, size_t count, std::vector<int32_t>& ids) const {
  const uint64_t* keys = keys_.data();
  const size_t total = size();
  if (!total) return;
  uint32_t places[kBlock];
  const uint32_t* directory = directory_.data();
  for (size_t i = 0, shift = shift_; i < count; ++i) prefetch(keys + (places[i] = directory[hashes[i] >> shift]));
  size_t known = 0;
  for (size_t i = 0; i < count; ++i) {
    const uint64_t hash = hashes[i];
    size_t at = places[i];
    if (at + 4 <= total)
      at += (keys[at] < hash) + (keys[at + 1] < hash) + (keys[at + 2] < hash) + (keys[at + 3] < hash);
    while (at < total && keys[at] < hash) ++at;
    places[known] = uint32_t(at);
    known += keys[std::min(at, total - 1)] == hash;  // past the end, the last key is less
  }
  ids.insert(ids.end(), places, places + known);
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

Ragged spell(const NgramIndex& index, Texts words) {
  Ragged spellings;
  Symbols symbols;
  for (const std::string_view word : words) {
    symbols.spell(word);
    index.find(symbols, spellings.ids);
    spellings.end_row();
  }
  return spellings;
}

}  // namespace textnn
