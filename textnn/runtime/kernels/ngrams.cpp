#include "ngrams.h"

#include <nanobind/stl/vector.h>

#include <cstring>
#include <numeric>

#include "tokenizer.h"

namespace textnn {
namespace {

constexpr uint64_t kMultiplier = 0x9E3779B97F4A7C15;
constexpr size_t kBlock = 1024;  // hashes that are looked up together
constexpr int kLongest = 32;     // n-gram, or skip

// The start of XXH3's default secret, as its specification gives it, in little-endian words.
constexpr uint64_t kSecret[] = {0xBE4BA423396CFEB8, 0x1CAD21F72C81017C, 0xDB979083E96DD4DE, 0x1F67B3B7A4A44072,
                                0x78E5C0CC4EE679CB, 0x2172FFCC7DD05A82, 0x8E2443F7744608B8, 0x4C263A81E69035E0,
                                0xCB00C391BB52283C, 0xA32E531B8B65D088, 0x4EF90DA297486471, 0xD8ACDEA946EF1938,
                                0x3F349CE33F76FAA8, 0x1D4F0BC7C7BBDCF9, 0x3159B4CD4BE0518A, 0x647378D9C97E9FC8};

template <typename T>
uint64_t read(const char* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

// The two halves of the 128-bit product, combined.
uint64_t folded_product(uint64_t a, uint64_t b) {
  const uint64_t a0 = uint32_t(a), a1 = a >> 32, b0 = uint32_t(b), b1 = b >> 32;
  const uint64_t middle = (a0 * b0 >> 32) + uint32_t(a1 * b0) + a0 * b1;
  return a * b ^ (a1 * b1 + (a1 * b0 >> 32) + (middle >> 32));
}

uint64_t shifted(uint64_t x, int bits) { return x ^ x >> bits; }

uint64_t byte_swapped(uint64_t x) {
  x = (x & 0x00FF00FF00FF00FF) << 8 | (x >> 8 & 0x00FF00FF00FF00FF);
  x = (x & 0x0000FFFF0000FFFF) << 16 | (x >> 16 & 0x0000FFFF0000FFFF);
  return x << 32 | x >> 32;
}

}  // namespace

uint64_t word_hash(std::string_view word) {
  const char* at = word.data();
  const uint64_t n = word.size();
  if (n >= 1 && n <= 3) {
    uint64_t h = read<uint8_t>(at) << 16 | read<uint8_t>(at + n / 2) << 24 | read<uint8_t>(at + n - 1) | n << 8;
    h ^= uint32_t(shifted(kSecret[0], 32));
    return shifted(shifted(shifted(h, 33) * 0xC2B2AE3D27D4EB4F, 29) * 0x165667B19E3779F9, 32);
  }
  if (n >= 4 && n <= 8) {
    uint64_t h = (read<uint32_t>(at + n - 4) + (read<uint32_t>(at) << 32)) ^ kSecret[1] ^ kSecret[2];
    h = (h ^ (h << 49 | h >> 15) ^ (h << 24 | h >> 40)) * 0x9FB21C651E98DF25;
    return shifted((h ^ ((h >> 35) + n)) * 0x9FB21C651E98DF25, 28);
  }
  uint64_t h = n * 0x9E3779B185EBCA87;
  if (n >= 9 && n <= 16) {
    const uint64_t low = read<uint64_t>(at) ^ kSecret[3] ^ kSecret[4];
    const uint64_t high = read<uint64_t>(at + n - 8) ^ kSecret[5] ^ kSecret[6];
    h = n + byte_swapped(low) + high + folded_product(low, high);
  } else if (n >= 17 && n <= 128) {
    const auto mixed = [](const char* bytes, const uint64_t* secret) {
      return folded_product(read<uint64_t>(bytes) ^ secret[0], read<uint64_t>(bytes + 8) ^ secret[1]);
    };
    for (size_t i = 0; i <= (n - 1) / 32; ++i) {
      h += mixed(at + 16 * i, kSecret + 4 * i) + mixed(at + n - 16 * (i + 1), kSecret + 4 * i + 2);
    }
  } else {  // too rare to be worth the rest of the algorithm
    nb::gil_scoped_acquire python;
    return nb::cast<uint64_t>(nb::module_::import_("xxhash").attr("xxh3_64_intdigest")(nb::bytes(at, n)));
  }
  return shifted(shifted(h, 37) * 0x165667919E3779F9, 32);
}

void Symbols::spell(std::string_view word) {
  marked_.assign(1, kStart);
  for (const char *at = word.data(), *end = at + word.size(); at < end;) {
    marked_.push_back(shifted((next_point(at) + uint64_t(1)) * kMultiplier, 29));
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

uint32_t& Tally::slot_of(int32_t id) {
  const size_t mask = (size_t(1) << bits_) - 1;
  size_t i = uint64_t(id) * kMultiplier >> (64 - bits_);
  while (slots_[i] && ids[slots_[i] - 1] != id) i = (i + 1) & mask;
  return slots_[i];
}

void Tally::add(const std::vector<int32_t>& more) {
  for (size_t first = 0; first < more.size(); first += 2 * kBlock) {
    const size_t end = std::min(more.size(), first + 2 * kBlock), most = ids.size() + end - first;
    if ((size_t(1) << bits_) < 3 * most) {  // so sparse that a collision, and its mispredicted branch, is rare
      while ((size_t(1) << bits_) < 4 * most) ++bits_;
      slots_.assign(size_t(1) << bits_, 0);
      for (size_t i = 0; i < ids.size(); ++i) slot_of(ids[i]) = uint32_t(i + 1);
    }
    size_t size = ids.size();
    ids.resize(most), counts.resize(most);
    for (size_t i = first; i < end; ++i) {
      if (uint32_t& slot = slot_of(more[i])) {
        ++counts[slot - 1];
      } else {
        ids[size] = more[i], counts[size] = 1;
        slot = uint32_t(++size);
      }
    }
    ids.resize(size), counts.resize(size);
  }
}

namespace {

nb::capsule make_index(bool of_words, std::vector<int> sizes, std::vector<int> skips, Array<uint64_t> keys) {
  return handle_of(std::make_shared<NgramIndex>(of_words, std::move(sizes), std::move(skips), keys));
}

nb::object word_hashes(nb::list words) {
  std::vector<uint64_t> hashes;
  for (nb::handle word : words) hashes.push_back(word_hash(utf8(word)));
  return to_numpy(std::move(hashes));
}

// A row of the tally's ids in order, weighted by their counts. `order` is room to sort them in.
void add_sorted(const Tally& tally, std::vector<uint64_t>& order, Ragged& out) {
  order.clear();
  for (size_t i = 0; i < tally.ids.size(); ++i) order.push_back(uint64_t(tally.ids[i]) << 32 | tally.counts[i]);
  std::sort(order.begin(), order.end());
  for (const uint64_t entry : order) out.ids.push_back(int32_t(entry >> 32)), out.weights.push_back(uint32_t(entry));
  out.end_row();
}

// Of texts whose ids are places among hashed words.
nb::tuple count_word_ngrams(nb::handle handle, Array<uint64_t> words, Array<int32_t> ids, Array<int64_t> offsets) {
  const NgramIndex& index = *object_of<NgramIndex>(handle);
  check_ragged(ids, offsets, words.size());
  Ragged counts;
  {
    nb::gil_scoped_release released;
    Symbols symbols;
    Tally tally;
    std::vector<int32_t> found;
    std::vector<uint64_t> order;
    for (const int64_t *at = offsets.data(), *last = at + offsets.size() - 1; at < last; ++at) {
      symbols.assign(at[1] - at[0], [&](size_t i) { return words.data()[ids.data()[at[0] + i]]; });
      found.clear(), tally.clear();
      index.find(symbols, found);
      tally.add(found);
      add_sorted(tally, order, counts);
    }
  }
  return counts.arrays(true);
}

// The known character n-grams of each word.
nb::tuple spell(nb::handle handle, nb::list list) {
  const NgramIndex& index = *object_of<NgramIndex>(handle);
  Ragged spellings;
  Symbols symbols;
  for (nb::handle word : list) {
    symbols.spell(utf8(word));
    index.find(symbols, spellings.ids);
    spellings.end_row();
  }
  return spellings.arrays();
}

const Binding binding([](nb::module_& module) {
  module.def("ngram_index", make_index);
  module.def("word_hashes", word_hashes);
  module.def("count_word_ngrams", count_word_ngrams);
  module.def("spell", spell);
});

}  // namespace
}  // namespace textnn
