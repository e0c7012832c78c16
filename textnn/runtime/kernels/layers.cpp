#include "layers.h"

#include <cmath>

#include "simd/algebra.h"

namespace textnn {
namespace {

template <float (*kFunction)(float)>
void each(float* values, size_t count) {
  for (size_t i = 0; i < count; ++i) values[i] = kFunction(values[i]);
}

float identity(float x) { return x; }
float relu(float x) { return x > 0 ? x : 0; }
float tanh(float x) { return std::tanh(x); }
float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }
float elu(float x) { return x > 0 ? x : std::expm1(x); }
float softplus(float x) { return x > 20 ? x : std::log1p(std::exp(x)); }
float gelu(float x) { return x * (1 + std::erf(x * 0.70710678f)) / 2; }
float square(float x) { return x * x; }

}  // namespace

Activation activation_named(std::string_view name) {
  static constexpr std::pair<std::string_view, Activation> kAll[] = {
      {"identity", each<identity>}, {"relu", each<relu>},         {"tanh", each<tanh>}, {"sigmoid", each<sigmoid>},
      {"elu", each<elu>},           {"softplus", each<softplus>}, {"gelu", each<gelu>}, {"square", each<square>}};
  for (const auto& [known, activation] : kAll) {
    if (known == name) return activation;
  }
  throw std::invalid_argument("an activation is unknown");
}

Dense::Dense(const Matrix<const float>& weight, const Array<float>& bias)
    : inputs_(weight.columns()), outputs_(weight.rows()), bias_(round_up(outputs_, kMostLanes)) {
  check(inputs_ && outputs_, "a layer is empty");
  check(bias.size() == outputs_, "a layer has the wrong shape");
  std::copy(bias.begin(), bias.end(), bias_.begin());
  stride_ = padded() | kMostLanes;  // an odd number of cache lines, so that a column spreads over the cache's sets
  rows_.resize(inputs_ * stride_);
  for (size_t out = 0; out < outputs_; ++out) {
    for (size_t in = 0; in < inputs_; ++in) rows_[in * stride_ + out] = weight.row(out)[in];
  }
}

void Dense::apply(const Table& x, Scratch& scratch, float* y, size_t y_stride) const {
  const Algebra& simd = algebra();
  const Table table(rows_.data(), inputs_, round_up(outputs_, simd.lanes), stride_);
  for (size_t row = 0; row < x.rows; ++row) std::copy(bias_.begin(), bias_.end(), y + row * y_stride);
  if (x.rows != 1) return simd.multiply(x, table, y, y_stride);
  // One row's time goes on reading the weights, so it skips those of the inputs that ReLU left at zero.
  const float* values = static_cast<const float*>(x.data);
  int32_t* ids = room_in(scratch.ids, inputs_);
  float* weights = room_in(scratch.weights, inputs_);
  size_t count = 0;
  for (size_t in = 0; in < table.rows; ++in) {
    const float value = values[in];
    ids[count] = int32_t(in);
    weights[count] = value;
    count += value != 0;
  }
  simd.sum_rows(table, ids, weights, count, y);
}

}  // namespace textnn
