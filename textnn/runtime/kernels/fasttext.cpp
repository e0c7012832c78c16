#include "fasttext.h"

#include <cmath>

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

// Adds a quantised row, whose slices are `width` wide.
template <typename Width>
void add_slices(const FastTextWeights& weights, size_t row, Width width, float* __restrict sum) {
  const float norm = weights.norms[row];
  const uint8_t* codes = weights.codes.row(row);
  for (size_t slice = 0; slice < weights.codes.columns(); ++slice) {
    const float* centroid = weights.table.data() + (kCentroids * slice + codes[slice]) * width;
    for (size_t j = 0; j < width; ++j) sum[slice * width + j] += norm * centroid[j];
  }
}

// fastText reads its sigmoid from a table of 512 steps, and takes 0 or 1 beyond ±8.
float stepped(float score) {
  return std::abs(score) > 8 ? score + std::copysign(4.f, score) : std::floor((score + 8) * 32) / 32 - 8;
}

}  // namespace

Dictionary::Dictionary(Array<uint8_t> entries, uint32_t words, Hashing hashing, std::optional<Array<int32_t>> kept)
    : words_(words),
      hashing_(hashing),
      is_pruned_(kept.has_value()),
      rows_(size_t(words) + (kept ? kept->size() : hashing.bucket)) {
  const bool has_ngrams = hashing.word_ngrams > 1 || hashing.maxn;
  check(rows_ <= INT32_MAX && (hashing.bucket || !has_ngrams), "the number of buckets is out of range");
  const std::string_view all(reinterpret_cast<const char*>(entries.data()), entries.size());
  for (size_t id = 0, start = 0, end; (end = all.find('\0', start)) != all.npos; start = end + 1) {
    const std::string_view entry = all.substr(start, end - start);
    ids_.insert(key_of(entry, fnv(entry)), uint32_t(id++));
  }
  if (!kept) return;
  for (size_t row = 0; row < kept->size(); ++row) kept_.insert(spread((*kept)[row]), uint32_t(row));
}

inline void Dictionary::add_bucket(uint32_t number, Ids& out) const {
  const uint32_t row = is_pruned_ ? kept_.find(spread(number)) : number;
  if (row != HashTable::kAbsent) out.push_back(words_ + row);
}

void Dictionary::add_subwords(const std::string& marked, Ids& out) const {
  for (size_t start = 0; start < marked.size(); ++start) {
    if (continues(marked[start])) continue;
    uint32_t hash = kFnvStart;
    for (size_t end = start, n = 1; end < marked.size() && n <= hashing_.maxn; ++n) {
      do hash = fnv(hash, marked[end++]);
      while (end < marked.size() && continues(marked[end]));
      const bool is_mark_alone = n == 1 && (start == 0 || end == marked.size());
      if (n >= hashing_.minn && !is_mark_alone) add_bucket(hash % hashing_.bucket, out);
    }
  }
}

void Dictionary::add_text(std::string_view text, Ids& out, Ids& hashes) const {
  hashes.clear();
  std::string marked;
  std::string_view token;
  for (size_t at = 0; token != kEnd;) {
    while (at < text.size() && is_space(text[at])) ++at;
    const size_t start = at;
    while (at < text.size() && !is_space(text[at])) ++at;
    token = at > start ? text.substr(start, at - start) : kEnd;
    const uint32_t hash = fnv(token), id = ids_.find(key_of(token, hash));
    const bool is_label = id == HashTable::kAbsent ? token.substr(0, kLabel.size()) == kLabel : id >= words_;
    if (is_label) continue;
    if (id < words_) out.push_back(id);
    if (hashing_.maxn && token != kEnd) add_subwords(marked.assign("<").append(token).append(">"), out);
    hashes.push_back(int32_t(hash));
  }
  for (size_t first = 0; first < hashes.size(); ++first) {
    uint64_t hash = hashes[first];
    for (size_t last = first + 1; last < hashes.size() && last < first + hashing_.word_ngrams; ++last) {
      hash = hash * 116049371 + hashes[last];
      add_bucket(uint32_t(hash % hashing_.bucket), out);
    }
  }
}

Ragged Dictionary::rows_of(Texts texts) const {
  Ragged rows;
  Ids hashes;
  for (const std::string_view text : texts) {
    add_text(text, rows.ids, hashes);
    rows.end_row();
  }
  return rows;
}

struct FastText::Workspace {
  Workspace() {  // enough for a sentence, which then waits for nothing to grow
    rows.reserve(256);
    hashes.reserve(64);
    branches.reserve(64);
  }

  Ids rows, hashes;
  std::vector<float> hidden;
  std::vector<LabelTree::Branch> branches;
};

FastText::FastText(std::shared_ptr<const Dictionary> dictionary, FastTextWeights weights)
    : dictionary_(std::move(dictionary)), weights_(std::move(weights)) {
  const auto& [table, codes, norms, output, tree, temperatures, is_stepped] = weights_;
  const size_t rows = dictionary_->rows(), slices = codes.columns(), labels = output.rows(), dim = output.columns();
  check(output.size() && temperatures.size() == labels, "the model does not fit the labels");
  if (slices) {
    check(table.rows() == kCentroids * slices && slices * table.columns() >= dim, "the table does not fit the model");
    check(codes.rows() == rows && norms.size() == rows, "the codes do not fit the dictionary");
  } else {
    check(table.rows() == rows && table.columns() == dim, "the table does not fit the model");
  }
  if (tree.size()) tree_.emplace(tree, output);
  output_by_dim_.resize(output.size());
  for (size_t label = 0; label < labels; ++label) {
    for (size_t j = 0; j < dim; ++j) output_by_dim_[j * labels + label] = output.row(label)[j];
  }
}

size_t FastText::logits(Texts texts, Matrix<float> out) const {
  check(out.rows() == texts.size() && out.columns() == outputs(), "the logits have the wrong shape");
  Workspace w;
  for (size_t i = 0; i < texts.size(); ++i) {
    const float* hidden = mean_vector(texts[i], w);
    float* scores = out.row(i);
    all_scores(hidden, scores);
    if (tree_) tree_->descend(scores, w.branches);
    if (weights_.is_stepped) std::transform(scores, scores + out.columns(), scores, stepped);
    for (size_t label = 0; label < out.columns(); ++label) scores[label] *= weights_.temperatures[label];
  }
  return 0;
}

size_t FastText::answer(Texts texts, const Head& head, const Question& question, Answers& answers) const {
  const bool takes_likeliest = head.kind == Head::Kind::kOneLabel && head.thresholds.empty();
  if (!tree_ || !takes_likeliest) return Model::answer(texts, head, question, answers);
  check(head.labels == outputs(), "the model does not fit the labels");
  head.check_question(question);
  Workspace w;
  for (const std::string_view text : texts) {
    const float* hidden = mean_vector(text, w);
    if (question.top_k) {
      tree_->search(hidden, question.top_k, w.branches, answers.ranked);
      answers.best.push_back(answers.ranked[answers.ranked.size() - question.top_k]);
    } else {
      tree_->search(hidden, 1, w.branches, answers.best);
    }
  }
  return 0;
}

const float* FastText::mean_vector(std::string_view text, Workspace& w) const {
  w.rows.clear();
  dictionary_->add_text(text, w.rows, w.hashes);
  w.hidden.assign(std::max<size_t>(weights_.codes.columns(), 1) * weights_.table.columns(), 0);
  add_rows(w.rows, w.hidden.data());
  const float share = float(1.0 / std::max<size_t>(w.rows.size(), 1));
  for (float& value : w.hidden) value *= share;
  return w.hidden.data();
}

void FastText::add_rows(const Ids& rows, float* __restrict sum) const {
  const size_t slices = weights_.codes.columns(), width = weights_.table.columns();
  const size_t bytes = slices ? slices : sizeof(float) * width;
  const uint8_t* first = slices ? weights_.codes.data() : reinterpret_cast<const uint8_t*>(weights_.table.data());
  for (size_t i = 0; i < rows.size() + kAhead; ++i) {
    for (size_t at = 0; i < rows.size() && at < bytes + kCacheLine - 1; at += kCacheLine) {
      prefetch(first + rows[i] * bytes + std::min(at, bytes - 1));
    }
    if (i < kAhead) continue;
    const size_t row = rows[i - kAhead];
    if (!slices) {
      const float* values = weights_.table.row(row);
      for (size_t j = 0; j < width; ++j) sum[j] += values[j];
    } else if (width == 2) {  // fastText's default, which pays to unroll
      add_slices(weights_, row, std::integral_constant<size_t, 2>(), sum);
    } else {
      add_slices(weights_, row, width, sum);
    }
  }
}

void FastText::all_scores(const float* hidden, float* __restrict scores) const {
  const size_t labels = outputs();
  std::fill_n(scores, labels, 0.f);
  for (size_t j = 0; j < weights_.output.columns(); ++j) {
    const float* weights = &output_by_dim_[j * labels];
    for (size_t label = 0; label < labels; ++label) scores[label] += hidden[j] * weights[label];
  }
}

}  // namespace textnn
