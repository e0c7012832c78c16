#include "backoff.h"

#include "word_hash.h"

namespace textnn {
namespace {

constexpr int32_t kUnknown = 0, kLineEnd = 1, kReserved = 2;
constexpr size_t kTogether = 256;  // tokens whose look-ups overlap

}  // namespace

// One order's n-grams, hashed, so that each look-up is one cache miss. A unigram's slot is its id.
struct Order {
  static constexpr int64_t kEmpty = -1;
  struct Slot {
    int64_t key = kEmpty;  // the context's slot in the order below * base + the word
    float log_prob = 0, backoff = 0;
  };
  size_t size;
  Aligned<Slot> slots;

  explicit Order(size_t ngrams) : size(ngrams + ngrams / 2 + 1), slots(size) {}

  size_t home(int64_t key) const { return (uint64_t(key) * 0x9E3779B97F4A7C15 >> 32) * size >> 32; }
  size_t place(int64_t key) const {
    size_t i = home(key);
    while (slots[i].key != key && slots[i].key != kEmpty) i = i + 1 < size ? i + 1 : 0;
    return i;
  }
};

class Backoff {
 public:
  Backoff(const std::vector<Ngrams>& orders, size_t vocabulary) : base_(int64_t(vocabulary) + 1) {
    std::vector<uint32_t> below, places;  // from an n-gram's place in the arrays to its slot
    for (const auto& [keys, log_probs, backoffs] : orders) {
      const size_t size = keys.size();
      const bool first = orders_.empty(), last = orders_.size() + 1 == orders.size();
      check(size < INT32_MAX && log_probs.size() == size && (last || backoffs.size() == size), "an order is uneven");
      check(!first || size == size_t(base_), "the unigrams don't fit the vocabulary");
      Order& order = orders_.emplace_back(size);
      places.resize(size);
      for (size_t i = 0; i < size; ++i) {
        int64_t key = keys[i];
        check(first || (key >= 0 && size_t(key / base_) < below.size()), "an n-gram has no context");
        if (!first) key = below[key / base_] * base_ + key % base_;
        places[i] = uint32_t(first ? i : order.place(key));
        order.slots[places[i]] = {key, log_probs[i], last ? 0 : backoffs[i]};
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
          prefetch(order->slots.data() + home);
          prefetch(order->slots.data() + std::min(home + 4, order->size));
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

struct BackoffScorer::Workspace {
  TokenizerMemory remembered;
  Tokens tokens;
  std::vector<int32_t> ids;
  std::vector<Backoff::Match> matches;
  std::vector<double> log_probs;
};

BackoffScorer::BackoffScorer(const std::vector<Ngrams>& orders, std::shared_ptr<const Tokenizer> tokenizer, Texts words,
                             Spelling spelling, Array<float> unigrams, double unknown_fluency)
    : model_(std::make_shared<Backoff>(orders, words.size() + kReserved)),
      tokenizer_(std::move(tokenizer)),
      spelling_(std::move(spelling)),
      unigrams_(unigrams),
      unknown_fluency_(unknown_fluency) {
  check(unigrams.size() == words.size() + kReserved, "the frequencies don't fit the vocabulary");
  uint32_t id = kReserved;
  for (const std::string_view word : words) ids_.insert(word_hash(word), id++);
}

std::vector<Score> BackoffScorer::score(Texts texts, bool spelling) const {
  std::vector<Score> scores(texts.size());
  Workspace w;
  for (size_t i = 0; i < texts.size(); ++i) add_text(texts[i], spelling, w, scores[i]);
  return scores;
}

// Blank lines don't count, but a text has one line at least.
void BackoffScorer::add_text(std::string_view text, bool spelling, Workspace& w, Score& totals) const {
  for (size_t first = 0, end = 0; first <= text.size(); first = ++end) {
    while (end < text.size() && text[end] != '\n' && text[end] != '\r') ++end;
    tokenizer_->split(text.substr(first, end - first), w.remembered, w.tokens);
    if (w.tokens.size() || (end == text.size() && !totals.tokens)) add_line(spelling, w, totals);
  }
}

void BackoffScorer::add_line(bool spelling, Workspace& w, Score& totals) const {
  const size_t count = w.tokens.size() + 1;
  w.ids.assign(count, kLineEnd), w.log_probs.resize(count);
  for (size_t i = 0; i + 1 < count; ++i) {
    const uint32_t id = ids_.find(word_hash(w.tokens[i]));
    w.ids[i] = id == HashTable::kAbsent ? kUnknown : int32_t(id);
  }
  model_->log_probs(w.ids, w.matches, w.log_probs.data());
  for (size_t i = 0; i < count; ++i) {
    const bool unknown = w.ids[i] == kUnknown;
    totals.log_prob += w.log_probs[i] + (unknown && spelling ? spelt(w.tokens[i]) : 0);
    totals.gain += unknown ? unknown_fluency_ : w.log_probs[i] - unigrams_[w.ids[i]];
    totals.unknown += unknown;
  }
  totals.tokens += count;
}

double BackoffScorer::spelt(std::string_view word) const {
  if (word == "<unk>") return 0;
  double log_prob = spelling_.end;
  for (const char *at = word.data(), *end = at + word.size(); at < end;) {
    const auto found = spelling_.characters.find(next_point(at));
    log_prob += found == spelling_.characters.end() ? spelling_.unseen : found->second;
  }
  return log_prob;
}

}  // namespace textnn
