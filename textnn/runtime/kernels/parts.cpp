#include "parts.h"

namespace textnn {
namespace {

const float* row_of(const Table& table, size_t row) {
  return static_cast<const float*>(table.data) + row * table.stride;
}

Table side_by_side(const Table& left, const Table& right, Aligned<float>& memory) {
  const size_t width = left.width + right.width;
  float* values = room_in(memory, left.rows * width);
  for (size_t row = 0; row < left.rows; ++row) {
    std::copy_n(row_of(left, row), left.width, values + row * width);
    std::copy_n(row_of(right, row), right.width, values + row * width + left.width);
  }
  return {values, left.rows, width, width};
}

// The result lies in the scratch space.
Table forward(const Part& part, const Table& x, Scratch& scratch) {
  Table h = x;
  for (const Dense& layer : part.layers) {
    const bool is_output = &layer == &part.layers.back();
    if (is_output && part.shortcut) h = side_by_side(h, x, scratch.joined);
    float* y = room_in(scratch.y, x.rows * layer.padded());
    layer.apply(h, scratch, y, layer.padded());
    if (!is_output) part.activate(y, x.rows * layer.padded());
    if (!is_output && part.residual && layer.outputs() == h.width) {
      for (size_t row = 0; row < x.rows; ++row) {
        for (size_t j = 0; j < h.width; ++j) y[row * layer.padded() + j] += row_of(h, row)[j];
      }
    }
    h = {y, x.rows, layer.outputs(), layer.padded()};
    scratch.x.swap(scratch.y);
  }
  return h;
}

}  // namespace

void Part::lay_out(size_t first, size_t labels) {
  column = first;
  if (layers.empty()) {
    width = labels;
    check(!given || given == labels, "the weights don't fit the labels");
    check(bias.size() == labels && (!encoder || encoder->width() == labels), "the weights don't fit the labels");
    for (Bag& bag : bags) {
      check(bag.width() == labels, "the weights don't fit the labels");
      bag.column = first;
    }
    return;
  }
  width = encoder ? encoder->width() : 0;
  for (Bag& bag : bags) {
    bag.column = first + width;
    width += bag.width();
  }
  width += given;
  size_t inputs = width;
  for (const Dense& layer : layers) {
    if (shortcut && &layer == &layers.back()) inputs += width;
    check(layer.inputs() == inputs, "the layers don't fit together");
    inputs = layer.outputs();
  }
  check(inputs == labels && activate, "the weights don't fit the labels");
}

void Part::add_logits(const Table& inputs, Scratch& scratch, Matrix<float> logits) const {
  const Table y = forward(*this, {row_of(inputs, 0) + column, inputs.rows, width, inputs.stride}, scratch);
  const float share = weight, *biases = bias.data();
  for (size_t row = 0; row < y.rows; ++row) {
    const float* values = row_of(y, row);
    float* out = logits.row(row);
    if (layers.empty()) {
      for (size_t j = 0; j < y.width; ++j) out[j] += share * (values[j] + biases[j]);
    } else {
      for (size_t j = 0; j < y.width; ++j) out[j] += share * values[j];
    }
  }
}

}  // namespace textnn
