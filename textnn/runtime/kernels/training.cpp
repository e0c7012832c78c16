#include "training.h"

#include <atomic>
#include <bitset>
#include <cfenv>
#include <cmath>
#include <numeric>

#include "memory.h"
#include "simd/algebra.h"

namespace textnn {
namespace {

constexpr size_t kLeastShared = 200'000;  // numbers, from which a loop is worth sharing out

StartTeam start_team = nullptr;

#ifdef TEXTNN_X86
// Lets the compiler make vectors of the loops in `work`.
template <typename Work>
__attribute__((target("avx2,fma"), flatten)) void with_avx2(const Work& work, size_t first, size_t end) {
  work(first, end);
}
#endif

// `work(first, end)` over all of `count` items, in so many `shares` if they hold enough `numbers`.
template <typename Work>
void share_out(size_t count, size_t numbers, size_t shares, const Work& work) {
  if (!start_team || numbers < kLeastShared) shares = 1;
  std::atomic<size_t> next{0};
  std::fenv_t callers, *environment = &callers;  // which says whether denormals are flushed
  std::fegetenv(environment);
  auto member = [&] {
    std::fenv_t own;
    std::fegetenv(&own), std::fesetenv(environment);
    for (size_t share; (share = next++) < shares;) {
      const size_t first = count * share / shares, end = count * (share + 1) / shares;
#ifdef TEXTNN_X86
      if (&algebra() != &kPlain) {
        with_avx2(work, first, end);
        continue;
      }
#endif
      work(first, end);
    }
    std::fesetenv(&own);
  };
  shares == 1 ? member() : start_team([](void* call) { (*static_cast<decltype(member)*>(call))(); }, &member, 0, 0);
}

}  // namespace

void use_team(StartTeam start) { start_team = start; }

Distinct distinct(Array<int32_t> given) {
  const int32_t *ids = given.data(), *end = ids + given.size();
  const uint32_t highest = std::accumulate(ids, end, 0u, [](uint32_t most, uint32_t id) { return std::max(most, id); });
  check(highest <= INT32_MAX, "an id is negative");
  std::vector<uint64_t> seen(highest / 64 + 1);
  std::vector<int32_t> before(seen.size()), used, places(given.size());
  share_out(1, 0, 1, [&](size_t, size_t) {
    const auto ones = [](uint64_t bits) { return int32_t(std::bitset<64>(bits).count()); };
    for (const int32_t* id = ids; id < end; ++id) seen[*id / 64] |= uint64_t(1) << *id % 64;
    for (size_t i = 1; i < seen.size(); ++i) before[i] = before[i - 1] + ones(seen[i - 1]);
    used.resize(before.back() + ones(seen.back()));
    for (size_t i = 0; i < places.size(); ++i) {
      const uint32_t id = ids[i];
      used[places[i] = before[id / 64] + ones(seen[id / 64] & ((uint64_t(1) << id % 64) - 1))] = id;
    }
  });
  return {std::move(used), std::move(places)};
}

Ragged take_rows(Array<int32_t> ids, Array<int64_t> offsets, Weights weights, Array<int64_t> rows) {
  check(!weights || weights->size() == ids.size(), "the weights don't fit the ids");
  Ragged out;
  for (size_t i = 0; i < rows.size(); ++i) {
    check(rows[i] >= 0 && size_t(rows[i]) + 1 < offsets.size(), "a row is out of range");
    const int64_t* at = offsets.data() + rows[i];
    check(0 <= at[0] && at[0] <= at[1] && size_t(at[1]) <= ids.size(), "offsets are out of order");
    out.offsets.push_back(out.offsets.back() + at[1] - at[0]);
    prefetch(ids.data() + at[0]);
  }
  out.ids.reserve(out.offsets.back()), out.weights.reserve(weights ? out.offsets.back() : 0);
  for (size_t i = 0; i < rows.size(); ++i) {
    const int64_t* at = offsets.data() + rows[i];
    out.ids.insert(out.ids.end(), ids.data() + at[0], ids.data() + at[1]);
    if (weights) out.weights.insert(out.weights.end(), weights->data() + at[0], weights->data() + at[1]);
  }
  out.is_weighted = weights.has_value();
  return out;
}

Ragged keep(Array<int32_t> ids, Array<int64_t> offsets, Weights weights, Array<bool> mask) {
  check_ragged(ids, offsets, SIZE_MAX);
  check(mask.size() == ids.size() && (!weights || weights->size() == ids.size()), "the mask doesn't fit the ids");
  Ragged out;
  out.ids.resize(ids.size()), out.weights.resize(ids.size());
  const float* values = weights ? weights->data() : out.weights.data();
  const int32_t* from = ids.data();
  const bool* marked = mask.data();
  size_t kept = 0;
  for (size_t row = 1, i = 0; row < offsets.size(); ++row) {
    for (const size_t end = offsets[row]; i < end; kept += marked[i++]) {
      out.ids[kept] = from[i], out.weights[kept] = values[i];
    }
    out.offsets.push_back(int64_t(kept));
  }
  out.ids.resize(kept), out.weights.resize(kept);
  out.is_weighted = weights.has_value();
  return out;
}

static void sum_each(const Table& table, const int32_t* ids, const int64_t* offsets, const float* weights,
                     Matrix<float> out) {
  check(out.columns() == table.width, "the sums have the wrong width");
  const Algebra& simd = algebra();
  share_out(out.rows(), offsets[out.rows()] * table.width, 64, [&](size_t bag, size_t end) {
    std::fill(out.data() + bag * table.width, out.data() + end * table.width, 0.0f);
    for (const int64_t* at = offsets + bag; bag < end; ++bag, ++at) {
      simd.sum_rows(table, ids + at[0], weights + at[0], at[1] - at[0], out.data() + bag * table.width);
    }
  });
}

void sum_bags(Table table, Array<int32_t> ids, Array<int64_t> offsets, Array<float> weights, Matrix<float> out) {
  check_ragged(ids, offsets, table.rows);
  check(weights.size() == ids.size() && out.rows() + 1 == offsets.size(), "the bags have the wrong shape");
  sum_each(table, ids.data(), offsets.data(), weights.data(), out);
}

void spread_bags(Table bags, Array<int32_t> ids, Array<int64_t> offsets, Array<float> weights, Matrix<float> out) {
  check_ragged(ids, offsets, out.rows());
  check(weights.size() == ids.size() && bags.rows + 1 == offsets.size(), "the bags have the wrong shape");
  Ragged by_id;  // a counting sort, in which each offset runs from its row's start to its end
  by_id.offsets.resize(out.rows() + 2), by_id.ids.resize(ids.size()), by_id.weights.resize(ids.size());
  const int32_t* id = ids.data();
  for (size_t i = 0, size = ids.size(); i < size; ++i) ++by_id.offsets[id[i] + 2];
  std::partial_sum(by_id.offsets.begin(), by_id.offsets.end(), by_id.offsets.begin());
  for (size_t bag = 0, i = 0; bag < bags.rows; ++bag) {
    for (const size_t end = offsets[bag + 1]; i < end; ++i) {
      const int64_t place = by_id.offsets[id[i] + 1]++;
      by_id.ids[place] = int32_t(bag), by_id.weights[place] = weights[i];
    }
  }
  sum_each(bags, by_id.ids.data(), by_id.offsets.data(), by_id.weights.data(), out);
}

// How many slots filters of these widths take.
static size_t slot_count(const std::vector<int>& widths) {
  check(!widths.empty() && *std::min_element(widths.begin(), widths.end()) > 0, "a width is out of range");
  return std::accumulate(widths.begin(), widths.end(), size_t(0));
}

void max_windows(Matrix<const float> products, Array<int32_t> ids, Array<int64_t> offsets, std::vector<int> widths,
                 Matrix<float> best, Matrix<int32_t> starts) {
  check_ragged(ids, offsets, products.rows());
  const size_t all_slots = slot_count(widths), filters = best.columns() / widths.size(), stride = products.columns();
  check(stride == all_slots * filters && best.rows() + 1 == offsets.size() && best.size() == starts.size(),
        "the filters have the wrong shape");
  const Algebra& simd = algebra();
  share_out(best.rows(), ids.size() * stride, 32, [&](size_t text, size_t end) {
    std::vector<const float*> terms;
    for (; text < end; ++text) {
      const int32_t* words = ids.data() + offsets[text];
      const int32_t length = int32_t(offsets[text + 1] - offsets[text]);
      float* top = best.data() + text * best.columns();
      int32_t* where = starts.data() + text * best.columns();
      std::fill_n(top, best.columns(), length ? -INFINITY : 0.0f), std::fill_n(where, best.columns(), 0);
      const float* slots = products.data();
      for (const int width : widths) {
        terms.resize(width);
        for (int32_t start = 1 - width; length && start < length; ++start) {
          const float* soon = slots + words[std::min(start + width + 1, length - 1)] * stride;
          for (size_t j = 0; j < width * filters; j += 16) prefetch(soon + j);
          size_t count = 0;
          for (int slot = std::max(0, -start); slot < std::min(width, length - start); ++slot) {
            terms[count++] = slots + words[start + slot] * stride + slot * filters;
          }
          simd.contest(terms.data(), count, filters, start, top, where);
        }
        slots += width * filters, top += filters, where += filters;
      }
    }
  });
}

Ragged winning_words(Matrix<const float> grad, Matrix<const int32_t> starts, Array<int32_t> ids, Array<int64_t> offsets,
                     std::vector<int> widths) {
  const size_t texts = grad.rows(), columns = grad.columns();
  check_ragged(ids, offsets, SIZE_MAX);
  check(texts + 1 == offsets.size() && starts.size() == grad.size(), "the windows don't fit");
  const size_t slots = slot_count(widths), filters = columns / widths.size();
  Ragged out;
  out.ids.resize(texts * filters * slots);
  out.weights.resize(out.ids.size());
  size_t size = 0;
  for (size_t group = 0; group < widths.size() && ids.size(); ++group) {
    for (int slot = 0; slot < widths[group]; ++slot) {
      for (size_t column = group * filters; column < (group + 1) * filters; ++column) {
        for (size_t text = 0, at = column; text < texts; ++text, at += columns) {
          const int64_t *ends = offsets.data() + text, place = ends[0] + starts[at] + slot;
          const bool real = place >= ends[0] && place < ends[1];
          out.ids[size] = ids[real ? place : 0], out.weights[size] = grad[at];
          size += real & (grad[at] != 0);  // ReLU and dropout leave most at zero
        }
        out.offsets.push_back(int64_t(size));
      }
    }
  }
  out.offsets.resize(out.ids.size() / std::max<size_t>(texts, 1) + 1, int64_t(size));
  out.ids.resize(size), out.weights.resize(size);
  out.is_weighted = true;
  return out;
}

// `rule(weights, gradient, state, other state)` on each of a table's rows that has a gradient, in place.
template <typename Rule>
static void update_rows(Matrix<float> table, Array<int32_t> ids, Matrix<const float> grad,
                        std::vector<Matrix<float>> state, size_t state_width, Rule rule) {
  const size_t width = table.columns();
  check(grad.rows() == ids.size() && grad.columns() == width, "a gradient has the wrong shape");
  for (const auto& own : state) check(own.size() == table.rows() * state_width, "a state has the wrong shape");
  for (size_t i = 0; i < ids.size(); ++i) check(size_t(ids[i]) < table.rows(), "an id is out of range");
  float *weights = table.data(), *one = state.front().data(), *other = state.back().data();
  share_out(ids.size(), grad.size() * (2 + state.size()), 16, [&](size_t i, size_t end) {
    constexpr size_t kAhead = 8;
    for (; i < end; ++i) {
      const size_t id = ids[i], soon = ids[std::min(i + kAhead, end - 1)];
      prefetch(weights + soon * width), prefetch(one + soon * state_width), prefetch(other + soon * state_width);
      rule(weights + id * width, grad.data() + i * width, one + id * state_width, other + id * state_width);
    }
  });
}

void adagrad(Matrix<float> table, Array<int32_t> ids, Matrix<const float> grad, Matrix<float> squares, bool rowwise,
             float lr, float decay, float eps) {
  const size_t width = table.columns();
  if (!rowwise) {
    return update_rows(table, ids, grad, {squares}, width, [=](float* w, const float* g, float* total, float*) {
      for (size_t j = 0; j < width; ++j) {
        const float slope = g[j] + decay * w[j];
        w[j] -= lr * slope / (std::sqrt(total[j] += slope * slope) + eps);
      }
    });
  }
  update_rows(table, ids, grad, {squares}, 1, [=](float* __restrict w, const float* g, float* total, float*) {
    float sums[8] = {};
    size_t j = 0;
    for (; j + 8 <= width; j += 8) {
      for (size_t k = 0; k < 8; ++k) sums[k] += (g[j + k] + decay * w[j + k]) * (g[j + k] + decay * w[j + k]);
    }
    for (; j < width; ++j) sums[0] += (g[j] + decay * w[j]) * (g[j] + decay * w[j]);
    const float sum = ((sums[0] + sums[4]) + (sums[1] + sums[5])) + ((sums[2] + sums[6]) + (sums[3] + sums[7]));
    const float step = lr / (std::sqrt(*total += sum / width) + eps);
    for (j = 0; j < width; ++j) w[j] -= step * (g[j] + decay * w[j]);
  });
}

void adam(Matrix<float> table, Array<int32_t> ids, Matrix<const float> grad, Matrix<float> means, Matrix<float> squares,
          double lr, float decay, float shrink, double beta1, double beta2, float eps, int64_t step) {
  const size_t width = table.columns();
  const float rate = float(lr / (1 - std::pow(beta1, step))), scale = float(1 / std::sqrt(1 - std::pow(beta2, step)));
  const float new1 = float(1 - beta1), new2 = float(1 - beta2);
  update_rows(table, ids, grad, {means, squares}, width,
              [=](float* __restrict w, const float* __restrict g, float* __restrict m, float* __restrict v) {
                for (size_t j = 0; j < width; ++j) {
                  const float slope = g[j] + decay * w[j];
                  m[j] += new1 * (slope - m[j]);
                  v[j] += new2 * (slope * slope - v[j]);
                  w[j] = shrink * w[j] - rate * m[j] / (std::sqrt(v[j]) * scale + eps);
                }
              });
}

}  // namespace textnn
