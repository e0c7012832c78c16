#include "bags.h"

#include <array>
#include <cmath>

#include "simd/scalar.h"

namespace textnn {
namespace {

constexpr size_t kWidestPacked = 6;      // two such rows and three importances fit a cache line
constexpr size_t kPackedTogether = 512;  // rows, which stay in the cache while each bag writes its columns
constexpr int64_t kMostTerms = 1024;     // of one word at a time, so that a huge one needs no huge scratch space

// A correction takes back most of what an n-gram's occurrences added, and so loses more digits the more there are.
constexpr uint32_t kMostCorrected = 40;

const auto kSublinear = [] {
  std::array<float, 64> values{};
  for (size_t count = 1; count < values.size(); ++count) values[count] = 1 + std::log(float(count));
  return values;
}();

float sublinear(uint32_t count) { return count < kSublinear.size() ? kSublinear[count] : 1 + std::log(float(count)); }

template <typename T>
void copy_row(const Table& table, size_t id, float factor, float* out) {
  const T* row = static_cast<const T*>(table.data) + id * table.stride;
  for (size_t j = 0; j < table.width; ++j) out[j] = factor * widened(row[j]);
}

void copy_row(const SparseGains& sparse, size_t id, float factor, float* out) {
  for (int32_t at = sparse.offsets[id]; at < sparse.offsets[id + 1]; ++at) {
    out[sparse.labels[at]] += factor * sparse.gains[at];
  }
}

void check_shape(const Bag& bag) {
  const size_t ngrams = bag.index->size();
  if (bag.gains) bag.gains->check_shape(ngrams, bag.width());
  check(bag.gains || bag.table.rows == ngrams, "a bag has the wrong shape");
  check(!bag.importance || bag.importance->size() == ngrams, "a bag has the wrong shape");
}

}  // namespace

bool BagGroup::go_together(const Bag& a, const Bag& b) {
  return a.index == b.index && a.importance.has_value() == b.importance.has_value();
}

BagGroup::BagGroup(const std::vector<Bag>& bags) : is_sublinear_(bags.front().importance.has_value()) {
  size_t columns = bags.size();  // the importances come first
  for (const Bag& bag : bags) {
    check_shape(bag);
    members_.push_back({bag, columns, bag.width() <= kWidestPacked, {}});
    if (members_.back().is_packed) columns += bag.width();
  }
  packed_width_ = round_up(columns, kMomentLanes);
  sums_width_ = 2 * packed_width_;
  for (Member& member : members_) {
    if (member.is_packed) continue;
    member.first = sums_width_;
    sums_width_ += round_up(member.bag.width(), kMostLanes);
    if (member.bag.gains) member.gains.emplace(*member.bag.gains);
  }
  const size_t ngrams = index().size();
  packed_.reserve(ngrams * packed_width_);
  for (size_t first = 0; first < ngrams; first += kPackedTogether) {
    pack(first, std::min(ngrams, first + kPackedTogether));
  }
}

void BagGroup::pack(size_t first, size_t end) {
  packed_.resize(end * packed_width_);
  for (size_t m = 0; m < members_.size(); ++m) {
    const Member& member = members_[m];
    const Bag& bag = member.bag;
    for (size_t id = first; id < end; ++id) {
      float* row = &packed_[id * packed_width_];
      const float importance = bag.importance ? (*bag.importance)[id] : 1;
      row[m] = importance;
      if (!member.is_packed) continue;
      if (bag.gains) {
        copy_row(*bag.gains, id, importance, row + member.first);
      } else if (bag.table.is_half) {
        copy_row<Half>(bag.table, id, importance, row + member.first);
      } else {
        copy_row<float>(bag.table, id, importance, row + member.first);
      }
    }
  }
}

void BagGroup::describe(Texts words, Scratch& scratch, Ragged& ngrams, float* sums, size_t stride) const {
  const size_t first_word = ngrams.offsets.size() - 1, first_id = ngrams.ids.size();
  index().spell(words, scratch.symbols, ngrams);
  prefetch_terms(ngrams.ids.data() + first_id, ngrams.ids.size() - first_id);
  const float* weights = ones(scratch, kMostTerms);
  for (size_t i = 0; i < words.size(); ++i) {
    const int64_t* ends = &ngrams.offsets[first_word + i];
    for (int64_t first = ends[0]; first < ends[1]; first += kMostTerms) {
      const size_t count = std::min(ends[1] - first, kMostTerms);
      add_terms({ngrams.ids.data() + first, weights, weights, count}, scratch, sums + i * stride);
    }
  }
}

void BagGroup::weigh(BagState& state, bool has_occurrences) const {
  const size_t distinct = state.tally.size();
  int32_t* ids = room_in(state.ids, distinct);
  uint32_t* counts = room_in(state.counts, distinct);
  size_t size = 0;
  uint32_t highest = 0;
  state.tally.drain([&](int32_t id, uint32_t count) {
    ids[size] = id;
    counts[size++] = count;
    highest = std::max(highest, count);
  });
  const bool corrects = has_occurrences && highest <= kMostCorrected;
  if (corrects) {  // only the n-grams that are repeated have the wrong weight so far
    size = 0;
    for (size_t i = 0; i < distinct; ++i) {
      const uint32_t count = counts[i];
      ids[size] = ids[i];
      counts[size] = count;
      size += count > 1;
    }
  } else {
    std::fill(state.sums.begin(), state.sums.end(), 0.0f);
  }
  prefetch_terms(ids, size);
  float *weights = room_in(state.weights, size), *square_weights = room_in(state.square_weights, size);
  for (size_t i = 0; i < size; ++i) {
    const float weight = is_sublinear_ ? sublinear(counts[i]) : float(counts[i]);
    const float added = corrects ? float(counts[i]) : 0;
    weights[i] = weight - added;
    square_weights[i] = weight * weight - added;
  }
  state.size = size;
}

void BagGroup::finish(BagState& state, Scratch& scratch, float* inputs) const {
  float* sums = state.sums.data();
  add_terms(state.terms(), scratch, sums);
  for (size_t m = 0; m < members_.size(); ++m) {
    const Bag& bag = members_[m].bag;
    const float total = sums[m], squares = sums[packed_width_ + m];  // of the bag's weights
    float factor = bag.scale;
    if (bag.importance) {
      factor /= std::max(std::sqrt(std::max(squares, 0.0f)), 1e-12f);
    } else if (bag.is_mean) {
      factor /= std::max(total, 1.0f);
    }
    float *values = sums + members_[m].first, *out = inputs + bag.column;
    const size_t width = bag.width();
    if (bag.gains) {
      const float* unseen = bag.gains->unseen.data();
      for (size_t j = 0; j < width; ++j) values[j] += total * unseen[j];
    }
    for (size_t j = 0; j < width; ++j) out[j] += factor * values[j];
  }
}

void BagGroup::prefetch_terms(const int32_t* ids, size_t count) const {
  prefetch_rows(packed(), ids, count);
  for (const Member& member : members_) {
    if (member.gains) {
      member.gains->prefetch_rows(ids, count);
    } else if (!member.is_packed) {
      prefetch_rows(member.bag.table, ids, count);
    }
  }
}

void BagGroup::add_terms(const Terms& terms, Scratch& scratch, float* sums) const {
  algebra().sum_moments(packed(), terms, sums, sums + packed_width_);
  const int32_t* ids = terms.ids;
  const float* given = terms.weights;
  const size_t count = terms.count, stride = packed_width_;
  float* weights = room_in(scratch.weights, count);
  for (size_t m = 0; m < members_.size(); ++m) {
    const Member& member = members_[m];
    if (member.is_packed) continue;
    const float* importances = packed_.data() + m;
    for (size_t i = 0; i < count; ++i) weights[i] = given[i] * importances[ids[i] * stride];
    if (member.gains) {
      member.gains->sum_rows(ids, weights, count, scratch, sums + member.first);
    } else {
      algebra().sum_rows(member.bag.table, ids, weights, count, sums + member.first);
    }
  }
}

}  // namespace textnn
