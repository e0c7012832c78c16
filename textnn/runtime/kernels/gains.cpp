#include "gains.h"

#include "simd/algebra.h"

namespace textnn {

void SparseGains::check_shape(size_t ngrams, size_t label_count) const {
  check(offsets.size() == ngrams + 1 && gains.size() == labels.size() && unseen.size() == label_count,
        "counts have the wrong shape");
  check_ragged(labels, offsets, label_count);
}

Gains::Gains(const SparseGains& sparse)
    : sparse_(sparse), stride_(round_up(sparse.unseen.size(), kMostLanes)), entries_(sparse.offsets.size() - 1) {
  int32_t rows = 0;
  for (size_t id = 0; id < entries_.size(); ++id) {
    const int32_t start = sparse.offsets[id], length = sparse.offsets[id + 1] - start;
    const bool is_whole = length > 3 && 8 * size_t(length) >= sparse.unseen.size();
    entries_[id] = is_whole ? Entry{rows++, kWhole} : Entry{start, length};
  }
  rows_.resize(rows * stride_);
  for (size_t id = 0; id < entries_.size(); ++id) {
    if (entries_[id].length != kWhole) continue;
    float* row = &rows_[entries_[id].start * stride_];
    for (int32_t at = sparse.offsets[id]; at < sparse.offsets[id + 1]; ++at) row[sparse.labels[at]] += sparse.gains[at];
  }
}

void Gains::prefetch_rows(const int32_t* ids, size_t count) const {
  for (size_t i = 0; i < count; ++i) prefetch(&entries_[ids[i]]);
}

void Gains::sum_rows(const int32_t* ids, const float* weights, size_t count, Scratch& scratch, float* out) const {
  const int32_t* labels = sparse_.labels.data();
  const float* gains = sparse_.gains.data();
  int32_t *rows = room_in(scratch.ids, count), *listed = room_in(scratch.places, count);
  float* row_weights = room_in(scratch.kept, count);
  size_t whole = 0, rare = 0;
  for (size_t i = 0; i < count; ++i) {  // each is written to both lists and kept in one, which takes no branch
    const Entry entry = entries_[ids[i]];
    const bool is_whole = entry.length == kWhole;
    const int32_t start = is_whole ? 0 : entry.start;
    prefetch(gains + start);
    prefetch(labels + start);
    rows[whole] = entry.start;
    row_weights[whole] = weights[i];
    listed[rare] = int32_t(i);
    whole += is_whole;
    rare += !is_whole;
  }
  const Table table(rows_.data(), rows_.size() / stride_, stride_, stride_);
  textnn::prefetch_rows(table, rows, whole);
  algebra().sum_rows(table, rows, row_weights, whole, out);
  for (const int32_t* i = listed; i < listed + rare; ++i) {
    const auto [start, length] = entries_[ids[*i]];
    const float weight = weights[*i];
    for (int32_t at = start; at < start + length; ++at) out[labels[at]] += weight * gains[at];
  }
}

}  // namespace textnn
