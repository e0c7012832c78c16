// A back-off n-gram model, and one call from texts to their scores. The twins are backoff.py and `LanguageModel.score`.
#include <array>
#include <cmath>

#include "tokenizer.h"

namespace textnn {
namespace {

constexpr int32_t kUnknown = 0, kLineEnd = 1, kReserved = 2;
constexpr size_t kTogether = 256;  // tokens whose look-ups overlap, an order at a time

class Backoff {
 public:
  // For each order: its log-probabilities, then its keys and the back-offs of the order below.
  explicit Backoff(nb::list orders) {
    for (nb::handle given : orders) {
      Order order{nb::cast<Array<float>>(given[0])};
      const size_t size = order.log_probs.size();
      check(size < UINT32_MAX, "an order has too many n-grams");
      if (orders_.empty()) {
        check((base_ = int64_t(size)) > kReserved, "there are no unigrams");
      } else {
        order.keys = nb::cast<Array<int64_t>>(given[1]), order.backoffs = nb::cast<Array<float>>(given[2]);
        const int64_t* keys = order.keys.data();
        const size_t contexts = orders_.back().log_probs.size();
        check(order.keys.size() == size && order.backoffs.size() == contexts, "the arrays of an order differ in size");
        check(std::is_sorted(keys, keys + size), "the n-grams are out of order");
        order.firsts.resize(contexts + 1);
        for (uint32_t context = 0, place = 0; context <= contexts; order.firsts[context++] = place) {
          while (place < size && keys[place] < context * base_) ++place;
        }
      }
      orders_.push_back(std::move(order));
    }
    check(!orders_.empty(), "there are no unigrams");
  }

  size_t vocabulary() const { return size_t(base_ - 1); }
  float unigram(int32_t word) const { return orders_[0].log_probs.data()[word]; }

  // Of the ids of one line. Each block starts early, by the longest context, and what it finds there is dropped.
  void log_probs(const int32_t* ids, size_t count, double* out) const {
    for (size_t first = 0; first < count; first += kTogether) {
      const size_t early = std::min(first, orders_.size()), size = early + std::min(kTogether, count - first);
      thread_local std::vector<double> found;
      found.resize(size);
      read(ids + first - early, size, found.data());
      std::copy(found.begin() + early, found.end(), out + first);
    }
  }

 private:
  struct Order {
    Array<float> log_probs, backoffs;
    Array<int64_t> keys;
    std::vector<uint32_t> firsts;  // where each context's n-grams start
  };
  struct Match {
    uint32_t next, ngram;  // the token that follows a known n-gram, and that n-gram's place
  };

  void read(const int32_t* ids, size_t count, double* out) const {
    thread_local std::vector<Match> own;
    std::vector<Match>& matches = own;
    matches.clear();
    for (uint32_t i = 0; i < count; ++i) {
      out[i] = unigram(ids[i]);
      matches.push_back({i, uint32_t(i ? ids[i - 1] : base_ - 1)});
    }
    for (size_t n = 1; n < orders_.size() && !matches.empty(); ++n) {
      const Order& order = orders_[n];
      const int64_t* keys = order.keys.data();
      const uint32_t* firsts = order.firsts.data();
      for (const Match& m : matches) prefetch(firsts + m.ngram), prefetch(order.backoffs.data() + m.ngram);
      for (const Match& m : matches) {
        const size_t middle = (size_t(firsts[m.ngram]) + firsts[m.ngram + 1]) / 2;
        prefetch(keys + middle), prefetch(order.log_probs.data() + middle);
      }
      size_t kept = 0;
      for (const Match m : matches) {
        const int64_t key = m.ngram * base_ + ids[m.next], *at = keys + firsts[m.ngram];
        size_t size = firsts[m.ngram + 1] - firsts[m.ngram];
        for (; size > 1; size -= size / 2) at += at[size / 2] <= key ? size / 2 : 0;
        const bool known = size && *at == key;
        out[m.next] = known ? order.log_probs.data()[at - keys] : out[m.next] + order.backoffs.data()[m.ngram];
        if (known && m.next + 1 < count) matches[kept++] = {m.next + 1, uint32_t(at - keys)};
      }
      matches.resize(kept);
    }
  }

  std::vector<Order> orders_;
  int64_t base_ = 0;
};

nb::object log_probs(nb::handle handle, Array<int32_t> ids, Array<int64_t> lines) {
  const Backoff& model = *object_of<Backoff>(handle);
  check_ragged(ids, lines, model.vocabulary());
  std::vector<double> out(ids.size());
  {
    nb::gil_scoped_release released;
    for (const int64_t *at = lines.data(), *last = at + lines.size() - 1; at < last; ++at) {
      model.log_probs(ids.data() + at[0], size_t(at[1] - at[0]), out.data() + at[0]);
    }
  }
  return to_numpy(std::move(out));
}

class Scorer {
 public:
  Scorer(nb::handle model, nb::handle tokenizer, nb::list words, nb::handle spelling, Array<float> unigrams,
         double unknown_fluency)
      : model_(object_of<Backoff>(model)),
        tokenizer_(object_of<Tokenizer>(tokenizer)),
        end_(nb::cast<double>(spelling.attr("end"))),
        unseen_(nb::cast<double>(spelling.attr("unseen"))),
        unigrams_(unigrams),
        unknown_fluency_(unknown_fluency) {
    const size_t size = model_->vocabulary();
    check(words.size() + kReserved == size && unigrams.size() == size, "the n-grams don't fit the vocabulary");
    uint32_t id = kReserved;
    for (nb::handle word : words) ids_.insert(word_hash(utf8(word)), id++);
    for (auto [character, log_prob] : nb::cast<nb::dict>(spelling.attr("characters"))) {
      const char* at = utf8(character).data();
      characters_[next_point(at)] = nb::cast<double>(log_prob);
    }
  }

  // Lists of the texts' log-probabilities, tokens, unknown words, perplexities and fluencies.
  nb::tuple score(nb::list list, bool spelling) const {
    const Strings texts(list);
    std::vector<Totals> totals(texts.size());
    {
      nb::gil_scoped_release released;
      Workspace w;
      for (size_t i = 0; i < texts.size(); ++i) add_text(texts[i], spelling, w, totals[i]);
    }
    std::array<nb::list, 5> columns;
    for (const Totals& t : totals) {
      columns[0].append(t.log_prob), columns[1].append(t.tokens), columns[2].append(t.unknown);
      columns[3].append(std::exp(std::min(-t.log_prob / t.tokens, 700.0))), columns[4].append(t.gain / t.tokens);
    }
    return nb::make_tuple(columns[0], columns[1], columns[2], columns[3], columns[4]);
  }

 private:
  struct Totals {
    double log_prob = 0, gain = 0;
    size_t tokens = 0, unknown = 0;
  };
  struct Workspace {
    Tokens tokens;
    std::vector<int32_t> ids;
    std::vector<double> log_probs;
  };

  // Blank lines don't count, but a text has one line at least.
  void add_text(std::string_view text, bool spelling, Workspace& w, Totals& totals) const {
    for (size_t first = 0, end = 0; first <= text.size(); first = ++end) {
      while (end < text.size() && text[end] != '\n' && text[end] != '\r') ++end;
      tokenizer_->split(text.substr(first, end - first), w.tokens);
      if (w.tokens.size() || (end == text.size() && !totals.tokens)) add_line(spelling, w, totals);
    }
  }

  void add_line(bool spelling, Workspace& w, Totals& totals) const {
    const size_t count = w.tokens.size() + 1;
    w.ids.assign(count, kLineEnd), w.log_probs.resize(count);
    for (size_t i = 0; i + 1 < count; ++i) {
      const uint32_t id = ids_.find(word_hash(w.tokens[i]));
      w.ids[i] = id == HashTable::kAbsent ? kUnknown : int32_t(id);
    }
    model_->log_probs(w.ids.data(), count, w.log_probs.data());
    for (size_t i = 0; i < count; ++i) {
      const bool unknown = w.ids[i] == kUnknown;
      totals.log_prob += w.log_probs[i] + (unknown && spelling ? spelt(w.tokens[i]) : 0);
      totals.gain += unknown ? unknown_fluency_ : w.log_probs[i] - unigrams_.data()[w.ids[i]];
      totals.unknown += unknown;
    }
    totals.tokens += count;
  }

  double spelt(std::string_view word) const {
    if (word == "<unk>") return 0;
    double log_prob = end_;
    for (const char *at = word.data(), *end = at + word.size(); at < end;) {
      const auto found = characters_.find(next_point(at));
      log_prob += found == characters_.end() ? unseen_ : found->second;
    }
    return log_prob;
  }

  std::shared_ptr<Backoff> model_;
  std::shared_ptr<Tokenizer> tokenizer_;
  HashTable ids_;
  std::unordered_map<uint32_t, double> characters_;
  double end_, unseen_;
  Array<float> unigrams_;
  double unknown_fluency_;
};

const Binding binding([](nb::module_& module) {
  module.def("backoff", [](nb::list orders) { return handle_of(std::make_shared<Backoff>(orders)); });
  module.def("backoff_log_probs", log_probs);
  module.def("backoff_scorer", [](nb::handle model, nb::handle tokenizer, nb::list words, nb::handle spelling,
                                  Array<float> unigrams, double unknown_fluency) {
    return handle_of(std::make_shared<Scorer>(model, tokenizer, words, spelling, unigrams, unknown_fluency));
  });
  module.def("backoff_scores", [](nb::handle scorer, nb::list texts, bool spelling) {
    return object_of<Scorer>(scorer)->score(texts, spelling);
  });
});

}  // namespace
}  // namespace textnn
