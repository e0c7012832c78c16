// One call from texts to their scores under a back-off n-gram model. The twin is `LanguageModel._plain_scores`.
#include <array>
#include <cmath>

#include "tokenizer.h"

namespace textnn {
namespace {

constexpr int32_t kUnknown = 0, kLineEnd = 1, kReserved = 2;
constexpr size_t kTogether = 256;  // tokens whose look-ups overlap

// One order's n-grams, hashed, so that each look-up is one cache miss. A unigram's slot is its id.
struct Order {
  static constexpr int64_t kEmpty = -1;
  struct Slot {
    int64_t key = kEmpty;  // the context's slot in the order below * base + the word
    float log_prob = 0, backoff = 0;
  };
  nb::ndarray<int64_t, nb::c_contig> memory;  // NumPy's, since it asks for huge pages
  Slot* slots;
  size_t size;

  explicit Order(size_t ngrams) : size(ngrams + ngrams / 2 + 1) {
    memory = nb::cast<decltype(memory)>(nb::module_::import_("numpy").attr("empty")(2 * size, "int64"));
    std::uninitialized_fill_n(slots = reinterpret_cast<Slot*>(memory.data()), size, Slot{});
  }

  size_t home(int64_t key) const { return (uint64_t(key) * 0x9E3779B97F4A7C15 >> 32) * size >> 32; }
  size_t place(int64_t key) const {
    size_t i = home(key);
    while (slots[i].key != key && slots[i].key != kEmpty) i = i + 1 < size ? i + 1 : 0;
    return i;
  }
};

class Backoff {
 public:
  // For each order: its keys, log-probabilities and back-offs, as in backoff.py.
  Backoff(nb::list orders, size_t vocabulary) : base_(int64_t(vocabulary) + 1) {
    std::vector<uint32_t> below, places;  // from an n-gram's place in the arrays to its slot
    for (nb::handle given : orders) {
      const auto keys = nb::cast<Array<int64_t>>(given[0]);
      const auto log_probs = nb::cast<Array<float>>(given[1]), backoffs = nb::cast<Array<float>>(given[2]);
      const size_t size = keys.size();
      const bool first = orders_.empty(), last = orders_.size() + 1 == orders.size();
      check(size < INT32_MAX && log_probs.size() == size && (last || backoffs.size() == size), "an order is uneven");
      check(!first || size == size_t(base_), "the unigrams don't fit the vocabulary");
      Order& order = orders_.emplace_back(size);
      places.resize(size);
      for (size_t i = 0; i < size; ++i) {
        int64_t key = keys.data()[i];
        check(first || (key >= 0 && size_t(key / base_) < below.size()), "an n-gram has no context");
        if (!first) key = below[key / base_] * base_ + key % base_;
        places[i] = uint32_t(first ? i : order.place(key));
        order.slots[places[i]] = {key, log_probs.data()[i], last ? 0 : backoffs.data()[i]};
      }
      below.swap(places);
    }
    check(!orders_.empty(), "there are no unigrams");
  }

  struct Match {
    size_t next;  // the token that follows a known n-gram
    int64_t key;  // of the two together
    float backoff;
  };

  // Of the ids of one line. Each block starts early, by the longest context.
  void log_probs(const std::vector<int32_t>& ids, std::vector<Match>& matches, double* out) const {
    for (size_t first = 0; first < ids.size(); first += kTogether) {
      const size_t end = std::min(ids.size(), first + kTogether);
      matches.clear();
      for (size_t i = first - std::min(first, orders_.size()); i < end; ++i) {
        const int64_t before = i ? ids[i - 1] : base_ - 1;
        if (i >= first) out[i] = orders_[0].slots[ids[i]].log_prob;
        matches.push_back({i, before * base_ + ids[i], orders_[0].slots[before].backoff});
      }
      for (auto order = orders_.begin() + 1; order < orders_.end(); ++order) {
        for (const Match& match : matches) {
          const size_t home = order->home(match.key);
          prefetch(order->slots + home), prefetch(order->slots + std::min(home + 4, order->size));
        }
        size_t kept = 0;
        for (const Match& match : matches) {
          const auto [next, key, backoff] = match;
          const size_t place = order->place(key);
          const Order::Slot& slot = order->slots[place];
          if (next >= first) out[next] = slot.key == key ? slot.log_prob : out[next] + backoff;
          if (slot.key != key || next + 1 == end) continue;
          matches[kept++] = {next + 1, int64_t(place) * base_ + ids[next + 1], slot.backoff};
        }
        matches.resize(kept);
      }
    }
  }

 private:
  std::vector<Order> orders_;
  int64_t base_;
};

class Scorer {
 public:
  Scorer(nb::list orders, nb::handle tokenizer, nb::list words, nb::handle spelling, Array<float> unigrams,
         double unknown_fluency)
      : model_(orders, words.size() + kReserved),
        tokenizer_(object_of<Tokenizer>(tokenizer)),
        end_(nb::cast<double>(spelling.attr("end"))),
        unseen_(nb::cast<double>(spelling.attr("unseen"))),
        unigrams_(unigrams),
        unknown_fluency_(unknown_fluency) {
    check(unigrams.size() == words.size() + kReserved, "the frequencies don't fit the vocabulary");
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
    std::vector<Backoff::Match> matches;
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
    model_.log_probs(w.ids, w.matches, w.log_probs.data());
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

  Backoff model_;
  std::shared_ptr<Tokenizer> tokenizer_;
  HashTable ids_;
  std::unordered_map<uint32_t, double> characters_;
  double end_, unseen_;
  Array<float> unigrams_;
  double unknown_fluency_;
};

const Binding binding([](nb::module_& module) {
  module.def("backoff_scorer", [](nb::list orders, nb::handle tokenizer, nb::list words, nb::handle spelling,
                                  Array<float> unigrams, double unknown_fluency) {
    return handle_of(std::make_shared<Scorer>(orders, tokenizer, words, spelling, unigrams, unknown_fluency));
  });
  module.def("backoff_scores", [](nb::handle scorer, nb::list texts, bool spelling) {
    return object_of<Scorer>(scorer)->score(texts, spelling);
  });
});

}  // namespace
}  // namespace textnn
