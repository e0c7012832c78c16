// One call from strings to logits, for the parts of a classifier that share a tokenizer.
#include "parts.h"
#include "tokenizer.h"

namespace textnn {
namespace {

constexpr size_t kTextsTogether = 24;       // through the dense layers, whose weights are then read once
constexpr size_t kWordsTogether = 256;      // of a long text
constexpr size_t kCacheBytes = 24 << 20;    // for each thread
constexpr size_t kBytesOfAWord = 64;        // beside its vectors and ids
constexpr size_t kLongTextBytes = 1 << 20;  // after which a workspace is too swollen to keep

// What is known of the words met so far: their character n-grams and their vectors, neither of which ever changes.
// It starts afresh when it is full, and the common words are soon back.
struct WordCache {
  HashTable places;
  uint32_t size = 0;
  size_t bytes = 0;
  std::vector<std::vector<int32_t>> ngrams;  // for each index
  std::vector<std::vector<size_t>> offsets;
  std::vector<std::vector<float>> vectors;  // for each part
};

// One thread's memory, kept from call to call.
struct Workspace {
  Tokens tokens;
  Symbols words;
  WordCache cache;
  std::vector<uint32_t> places;
  std::vector<std::string_view> fresh;
  std::vector<Tally> tallies;
  std::vector<std::vector<float>> inputs, states;  // for each part
  Scratch scratch;
};

class Classifier {
 public:
  Classifier(nb::handle tokenizer, size_t max_tokens, nb::list indexes, nb::list parts, size_t outputs, bool vectorised)
      : tokenizer_(object_of<Tokenizer>(tokenizer)),
        max_tokens_(max_tokens),
        outputs_(outputs),
        algebra_(choose_algebra(vectorised)) {
    check(outputs > 0, "there are no labels");
    for (nb::handle index : indexes) indexes_.push_back(object_of<NgramIndex>(index));
    for (nb::handle part : parts) parts_.emplace_back(nb::cast<nb::dict>(part), indexes_, outputs);
    for (const auto& index : indexes_) caches_words_ |= !index->of_words;
    for (const Part& part : parts_) caches_words_ |= part.encoder.has_value();
  }

  // Writes (texts, outputs), and returns how many texts `max_tokens` cut short. The GIL guards the idle workspaces,
  // so there is no lock that a fork could leave taken.
  size_t logits(nb::list list, Matrix<float> out) {
    const Strings texts(list);
    check(out.shape(0) == texts.size() && out.shape(1) == outputs_, "the logits have the wrong shape");
    if (idle_.empty()) idle_.push_back(new_workspace());
    std::unique_ptr<Workspace> workspace = std::move(idle_.back());
    idle_.pop_back();
    size_t truncated = 0, longest = 0;
    {
      nb::gil_scoped_release released;
      for (size_t first = 0; first < texts.size(); first += kTextsTogether) {
        const size_t rows = std::min(kTextsTogether, texts.size() - first);
        for (size_t p = 0; p < parts_.size(); ++p) workspace->inputs[p].assign(rows * parts_[p].inputs, 0);
        for (size_t row = 0; row < rows; ++row) {
          truncated += encode(texts[first + row], row, *workspace);
          longest = std::max(longest, texts[first + row].size());
        }
        float* logits = out.data() + first * outputs_;
        std::fill_n(logits, rows * outputs_, 0.0f);
        for (size_t p = 0; p < parts_.size(); ++p) {
          parts_[p].add_logits(workspace->inputs[p].data(), rows, algebra_, workspace->scratch, logits);
        }
      }
    }
    if (longest < kLongTextBytes) idle_.push_back(std::move(workspace));
    return truncated;
  }

 private:
  std::unique_ptr<Workspace> new_workspace() const {
    auto workspace = std::make_unique<Workspace>();
    workspace->tallies.resize(indexes_.size());
    workspace->inputs.resize(parts_.size());
    for (const Part& part : parts_) workspace->states.emplace_back(part.encoder ? part.encoder->state_size() : 0);
    clear(workspace->cache);
    return workspace;
  }

  void clear(WordCache& cache) const {
    cache.places = {}, cache.size = 0, cache.bytes = 0;
    cache.ngrams.assign(indexes_.size(), {});
    cache.offsets.assign(indexes_.size(), {0});
    cache.vectors.resize(parts_.size());
    for (size_t p = 0; p < parts_.size(); ++p) {
      cache.vectors[p].clear();
      if (parts_[p].encoder) cache.vectors[p].reserve(kCacheBytes / sizeof(float));  // it is never moved
    }
  }

  // Fills this row of every part's inputs. True if the text was cut short.
  bool encode(std::string_view text, size_t row, Workspace& w) const {
    tokenizer_->split(text, w.tokens);
    const size_t count = std::min(w.tokens.size(), max_tokens_);
    w.words.assign(count, [&](size_t i) { return word_hash(w.tokens[i]); });
    for (size_t i = 0; i < indexes_.size(); ++i) {
      w.tallies[i].clear();
      if (!indexes_[i]->of_words) continue;
      w.scratch.ids.clear();
      indexes_[i]->find(w.words, w.scratch.ids);
      w.tallies[i].add(w.scratch.ids);
    }
    const auto input = [&](size_t p) { return w.inputs[p].data() + row * parts_[p].inputs; };
    for (size_t p = 0; p < parts_.size(); ++p) {
      if (parts_[p].encoder) parts_[p].encoder->start(w.states[p].data(), input(p));
    }
    for (size_t first = 0; caches_words_ && first < count; first += kWordsTogether) {
      meet_words(first, std::min(count, first + kWordsTogether), w);
      tally_characters(w);
      for (size_t p = 0; p < parts_.size(); ++p) {
        if (parts_[p].encoder) read_words(p, w, input(p));
      }
    }
    for (const Part& part : parts_) {
      for (const Bag& bag : part.bags) bag.prefetch_rows(w.tallies[bag.index]);
    }
    for (size_t p = 0; p < parts_.size(); ++p) {
      if (parts_[p].encoder) parts_[p].encoder->finish(count, w.states[p].data(), input(p));
      parts_[p].finish_input(w.tallies, algebra_, w.scratch, input(p));
    }
    return count < w.tokens.size();
  }

  // Finds these tokens' places in the cache, and adds the words that are new to it.
  void meet_words(size_t first, size_t end, Workspace& w) const {
    WordCache& cache = w.cache;
    if (cache.bytes > kCacheBytes * 7 / 8) clear(cache);
    w.places.clear(), w.fresh.clear();
    for (size_t i = first; i < end; ++i) cache.places.prefetch_slot(w.words[i]);
    for (size_t i = first; i < end; ++i) {
      w.places.push_back(cache.places.insert(w.words[i], cache.size));
      if (w.places.back() == cache.size) ++cache.size, w.fresh.push_back(w.tokens[i]);
    }
    if (w.fresh.empty()) return;
    cache.bytes += w.fresh.size() * kBytesOfAWord;
    for (size_t i = 0; i < indexes_.size(); ++i) {
      if (indexes_[i]->of_words) continue;
      const size_t before = cache.ngrams[i].size();
      for (const std::string_view word : w.fresh) {
        w.scratch.symbols.spell(word);
        indexes_[i]->find(w.scratch.symbols, cache.ngrams[i]);
        cache.offsets[i].push_back(cache.ngrams[i].size());
      }
      cache.bytes += (cache.ngrams[i].size() - before) * sizeof(int32_t);
    }
    for (size_t p = 0; p < parts_.size(); ++p) {
      if (!parts_[p].encoder) continue;
      const size_t before = cache.vectors[p].size(), added = w.fresh.size() * parts_[p].encoder->vector_size();
      cache.vectors[p].resize(before + added);
      parts_[p].encoder->embed(w.fresh, algebra_, w.scratch, cache.vectors[p].data() + before);
      cache.bytes += added * sizeof(float);
    }
  }

  void tally_characters(Workspace& w) const {
    for (size_t i = 0; i < indexes_.size(); ++i) {
      if (indexes_[i]->of_words) continue;
      const int32_t* ngrams = w.cache.ngrams[i].data();
      const size_t* offsets = w.cache.offsets[i].data();
      std::vector<int32_t>& ids = w.scratch.ids;
      ids.clear();
      for (const uint32_t place : w.places) ids.insert(ids.end(), ngrams + offsets[place], ngrams + offsets[place + 1]);
      w.tallies[i].add(ids);
    }
  }

  void read_words(size_t p, Workspace& w, float* input) const {
    const Encoder& encoder = *parts_[p].encoder;
    for (const uint32_t place : w.places) {
      encoder.step(&w.cache.vectors[p][place * encoder.vector_size()], algebra_, w.states[p].data(), input);
    }
  }

  std::shared_ptr<Tokenizer> tokenizer_;
  size_t max_tokens_, outputs_;
  const Algebra& algebra_;
  std::vector<std::shared_ptr<NgramIndex>> indexes_;
  std::vector<Part> parts_;
  bool caches_words_ = false;
  std::vector<std::unique_ptr<Workspace>> idle_;
};

const Binding binding([](nb::module_& module) {
  module.def("classifier", [](nb::handle tokenizer, size_t max_tokens, nb::list indexes, nb::list parts, size_t outputs,
                              bool vectorised) {
    return handle_of(std::make_shared<Classifier>(tokenizer, max_tokens, indexes, parts, outputs, vectorised));
  });
  module.def("logits", [](nb::handle handle, nb::list texts, Matrix<float> out) {
    return object_of<Classifier>(handle)->logits(texts, out);
  });
});

}  // namespace
}  // namespace textnn
