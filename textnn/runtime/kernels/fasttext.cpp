// fastText's supervised model, from strings to logits. runtime/fasttext.py has the plain twin, and the reasons.
#include <cmath>
#include <string>

#include "kernels.h"

namespace textnn {
namespace {

using Ids = std::vector<int32_t>;

constexpr uint32_t kFnvStart = 2166136261u;
constexpr size_t kCentroids = 256, kAhead = 12;
constexpr std::string_view kEnd = "</s>", kLabel = "__label__";

uint32_t fnv(uint32_t hash, char byte) { return (hash ^ uint32_t(int8_t(byte))) * 16777619u; }
uint32_t fnv(std::string_view word) {
  uint32_t hash = kFnvStart;
  for (char byte : word) hash = fnv(hash, byte);
  return hash;
}
uint64_t spread(uint64_t number) {
  const uint64_t product = number * 0x9E3779B97F4A7C15;
  return product ^ (product >> 32);
}
uint64_t key_of(std::string_view word, uint32_t hash) { return std::hash<std::string_view>()(word) ^ spread(hash); }
bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r') || c == 0; }
bool continues(char c) { return (c & 0xC0) == 0x80; }

struct Dictionary {
  uint32_t words, word_ngrams, minn, maxn, bucket;
  bool pruned;
  size_t rows;
  HashTable ids, kept;

  void add_bucket(uint32_t number, Ids& out) const {
    const uint32_t row = pruned ? kept.find(spread(number)) : number;
    if (row != HashTable::kAbsent) out.push_back(words + row);
  }

  void add_subwords(const std::string& marked, Ids& out) const {
    for (size_t start = 0; start < marked.size(); ++start) {
      if (continues(marked[start])) continue;
      uint32_t hash = kFnvStart;
      for (size_t end = start, n = 1; end < marked.size() && n <= maxn; ++n) {
        do hash = fnv(hash, marked[end++]);
        while (end < marked.size() && continues(marked[end]));
        if (n >= minn && (n > 1 || (start > 0 && end < marked.size()))) add_bucket(hash % bucket, out);
      }
    }
  }

  void add_text(std::string_view text, Ids& out, Ids& hashes) const {
    hashes.clear();
    std::string marked;
    std::string_view token;
    for (size_t at = 0; token != kEnd;) {
      while (at < text.size() && is_space(text[at])) ++at;
      const size_t start = at;
      while (at < text.size() && !is_space(text[at])) ++at;
      token = at > start ? text.substr(start, at - start) : kEnd;
      const uint32_t hash = fnv(token), id = ids.find(key_of(token, hash));
      if (id == HashTable::kAbsent ? token.substr(0, kLabel.size()) == kLabel : id >= words) continue;
      if (id < words) out.push_back(id);
      if (maxn && token != kEnd) add_subwords(marked.assign("<").append(token).append(">"), out);
      hashes.push_back(int32_t(hash));
    }
    for (size_t first = 0; first < hashes.size(); ++first) {
      uint64_t hash = hashes[first];
      for (size_t last = first + 1; last < hashes.size() && last < first + word_ngrams; ++last) {
        hash = hash * 116049371 + hashes[last];
        add_bucket(uint32_t(hash % bucket), out);
      }
    }
  }
};

struct Model {
  std::shared_ptr<Dictionary> dictionary;
  Array<float> table;
  Array<uint8_t> codes;
  Array<float> norms, output;
  Array<int32_t> tree;
  bool stepped;
  size_t dim = output.shape(0), labels = output.shape(1), width = table.shape(1), slices = codes.shape(1);

  void add_rows(const Ids& rows, float* __restrict sum) const {
    const size_t bytes = slices ? slices : sizeof(float) * width;
    const uint8_t* first = slices ? codes.data() : reinterpret_cast<const uint8_t*>(table.data());
    for (size_t i = 0; i < rows.size() + kAhead; ++i) {
      for (size_t at = 0; i < rows.size() && at < bytes + 63; at += 64) {
        prefetch(first + rows[i] * bytes + std::min(at, bytes - 1));
      }
      if (i < kAhead) continue;
      const size_t row = rows[i - kAhead];
      if (!slices) {
        for (size_t j = 0; j < width; ++j) sum[j] += table.data()[row * width + j];
      } else if (width == 2) {  // fastText's default, which pays to unroll
        add_slices(row, std::integral_constant<size_t, 2>(), sum);
      } else {
        add_slices(row, width, sum);
      }
    }
  }

  template <typename Width>
  void add_slices(size_t row, Width width, float* __restrict sum) const {
    const float norm = norms.data()[row];
    for (size_t slice = 0; slice < slices; ++slice) {
      const float* centroid = table.data() + (kCentroids * slice + codes.data()[row * slices + slice]) * width;
      for (size_t j = 0; j < width; ++j) sum[slice * width + j] += norm * centroid[j];
    }
  }

  // From the inner nodes' scores to the labels' log-probabilities.
  void descend(float* scores, std::vector<float>& log_probs) const {
    log_probs.assign(2 * labels - 1, 0);
    for (size_t node = labels - 1; node-- > 0;) {
      const float x = scores[node], likelier = log_probs[labels + node] - std::log(1 + std::exp(-std::abs(x)));
      log_probs[tree.data()[2 * node]] = likelier - std::max(x, 0.f);
      log_probs[tree.data()[2 * node + 1]] = likelier + std::min(x, 0.f);
    }
    std::copy_n(log_probs.begin(), labels, scores);
  }

  void logits(const Strings& texts, float* __restrict scores) const {
    Ids rows, hashes;
    std::vector<float> sum, log_probs;
    for (size_t i = 0; i < texts.size(); ++i, scores += labels) {
      rows.clear();
      dictionary->add_text(texts[i], rows, hashes);
      sum.assign(std::max(slices * width, dim), 0);
      add_rows(rows, sum.data());
      const float share = float(1.0 / std::max<size_t>(rows.size(), 1));
      std::fill_n(scores, labels, 0.f);
      for (size_t j = 0; j < dim; ++j) {
        for (size_t k = 0; k < labels; ++k) scores[k] += sum[j] * share * output.data()[j * labels + k];
      }
      if (tree.size()) descend(scores, log_probs);
      for (float* x = scores; stepped && x < scores + labels; ++x) {
        *x = std::abs(*x) > 8 ? *x + std::copysign(4.f, *x) : std::floor((*x + 8) * 32) / 32 - 8;
      }
    }
  }
};

// `entries` holds the words and then the labels, each ended by a NUL.
nb::capsule make_dictionary(Array<uint8_t> entries, uint32_t words, uint32_t word_ngrams, uint32_t minn, uint32_t maxn,
                            uint32_t bucket, bool pruned, Array<int32_t> kept) {
  Dictionary made{words, word_ngrams, minn, maxn, bucket, pruned, size_t(words) + (pruned ? kept.size() : bucket),
                  {},    {}};
  check(made.rows <= INT32_MAX && (bucket || (word_ngrams < 2 && !maxn)), "the number of buckets is out of range");
  const std::string_view all(reinterpret_cast<const char*>(entries.data()), entries.size());
  for (size_t id = 0, start = 0, end; (end = all.find('\0', start)) != all.npos; start = end + 1) {
    const std::string_view entry = all.substr(start, end - start);
    made.ids.insert(key_of(entry, fnv(entry)), uint32_t(id++));
  }
  for (size_t row = 0; row < kept.size(); ++row) made.kept.insert(spread(kept.data()[row]), uint32_t(row));
  return handle_of(std::make_shared<Dictionary>(std::move(made)));
}

nb::capsule make_model(nb::handle dictionary, Array<float> table, Array<uint8_t> codes, Array<float> norms,
                       Array<float> output, Array<int32_t> tree, bool stepped) {
  check(table.ndim() == 2 && codes.ndim() == 2 && output.ndim() == 2 && output.size(), "a weight is no matrix");
  const Model made{object_of<Dictionary>(dictionary), table, codes, norms, output, tree, stepped};
  const size_t rows = made.dictionary->rows, slices = made.slices;
  check(slices ? table.shape(0) == kCentroids * slices && slices * made.width >= made.dim
               : table.shape(0) == rows && made.width == made.dim,
        "the table does not fit the model");
  check(!slices || (codes.shape(0) == rows && norms.size() == rows), "the codes do not fit the dictionary");
  check(!tree.size() || tree.size() == 2 * (made.labels - 1), "the tree does not fit the labels");
  for (size_t i = 0; i < tree.size(); ++i) check(size_t(tree.data()[i]) < made.labels + i / 2, "the tree has a loop");
  return handle_of(std::make_shared<Model>(made));
}

const Binding binding([](nb::module_& module) {
  module.def("fasttext_dictionary", make_dictionary);
  module.def("fasttext_model", make_model);
  module.def("fasttext_rows", [](nb::handle dictionary, nb::handle list) {
    const Strings texts(list);
    Ragged rows;
    Ids hashes;
    for (size_t i = 0; i < texts.size(); ++i) {
      object_of<Dictionary>(dictionary)->add_text(texts[i], rows.ids, hashes);
      rows.end_row();
    }
    return rows.arrays();
  });
  module.def("fasttext_logits", [](nb::handle handle, nb::handle list, Matrix<float> out) {
    const Model& model = *object_of<Model>(handle);
    const Strings texts(list);
    check(out.size() == texts.size() * model.labels, "the model does not fit the labels");
    nb::gil_scoped_release released;
    model.logits(texts, out.data());
  });
});

}  // namespace
}  // namespace textnn
