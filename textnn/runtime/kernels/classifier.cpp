#include "classifier.h"

#include "word_cache.h"
#include "word_hash.h"

namespace textnn {
namespace {

// Texts go through the dense layers together, whose weights are then read once.
constexpr size_t kTextsTogether = 24, kBytesTogether = 8 << 10;
constexpr size_t kStretch = 256;            // the words of a long text that are read at a time
constexpr size_t kLongTextBytes = 1 << 20;  // after which a workspace is too swollen to keep

}  // namespace

struct Classifier::Text {
  Tokens tokens;
  size_t size = 0;  // the tokens that are read
  Symbols hashes;
};

// One thread's memory, kept from call to call.
struct Classifier::Workspace {
  explicit Workspace(WordCache cache) : cache(std::move(cache)) {}

  WordCache cache;
  TokenizerMemory remembered;
  std::vector<Text> texts = std::vector<Text>(kTextsTogether);
  std::vector<int32_t> places;
  std::vector<BagState> word_bags, character_bags;
  Aligned<float> inputs;
  Scratch scratch;
};

Classifier::Classifier(std::shared_ptr<const Tokenizer> tokenizer, size_t max_tokens, std::vector<Part> parts,
                       size_t outputs)
    : tokenizer_(std::move(tokenizer)), max_tokens_(max_tokens), outputs_(outputs), parts_(std::move(parts)) {
  check(outputs > 0, "there are no labels");
  for (Part& part : parts_) {
    part.lay_out(input_width_, outputs);
    input_width_ += part.width;
    given_width_ += part.given;
    if (!part.encoder) continue;
    encoders_.push_back({part.encoder.get(), word_width_, part.column});
    word_width_ += round_up(part.encoder->row_width(), kMostLanes);
    context_ = std::max(context_, part.encoder->context());
  }
  group_bags();
}

Classifier::~Classifier() = default;

void Classifier::group_bags() {
  std::vector<std::vector<Bag>> groups;
  for (const Part& part : parts_) {
    for (const Bag& bag : part.bags) {
      const auto takes = [&](const std::vector<Bag>& group) { return BagGroup::go_together(group.front(), bag); };
      const auto group = std::find_if(groups.begin(), groups.end(), takes);
      (group == groups.end() ? groups.emplace_back() : *group).push_back(bag);
    }
  }
  for (const std::vector<Bag>& group : groups) {
    if (group.front().index->of_words) {
      word_bags_.emplace_back(group);
    } else {
      character_bags_.push_back({BagGroup(group), word_width_});
      word_width_ += character_bags_.back().bags.sums_width();
    }
  }
}

std::unique_ptr<Classifier::Workspace> Classifier::new_workspace() const {
  auto w = std::make_unique<Workspace>(WordCache(word_width_, character_bags_.size(), kStretch + 2 * context_));
  for (const BagGroup& bags : word_bags_) w->word_bags.emplace_back().sums.resize(bags.sums_width());
  for (const CharacterBags& group : character_bags_)
    w->character_bags.emplace_back().sums.resize(group.bags.sums_width());
  return w;
}

size_t Classifier::logits(Texts texts, Matrix<float> out) const {
  return logits(texts, {nullptr, texts.size(), 0}, out);
}

size_t Classifier::logits(Texts texts, Matrix<const float> given, Matrix<float> out) const {
  check(given.rows() == texts.size() && given.columns() == given_width_, "the given inputs have the wrong shape");
  check(out.rows() == texts.size() && out.columns() == outputs_, "the logits have the wrong shape");
  std::unique_ptr<Workspace> w = workspaces_.take();
  if (!w) w = new_workspace();
  size_t truncated = 0;
  for (size_t first = 0, rows; first < texts.size(); first += rows) {
    rows = tokenize_some({texts.data() + first, texts.size() - first}, *w);
    if (word_width_ && rows > 1) meet_words_together(rows, *w);
    w->inputs.assign(rows * input_width_, 0);
    for (size_t row = 0; row < rows; ++row) {
      const Text& text = w->texts[row];
      encode(text, *w, w->inputs.data() + row * input_width_);
      if (given_width_) add_given(given.row(first + row), w->inputs.data() + row * input_width_);
      truncated += text.size < text.tokens.size();
    }
    const Matrix<float> logits(out.row(first), rows, outputs_);
    std::fill(logits.begin(), logits.end(), 0.0f);
    for (const Part& part : parts_) {
      part.add_logits({w->inputs.data(), rows, input_width_, input_width_}, w->scratch, logits);
    }
  }
  const auto is_long = [](std::string_view text) { return text.size() >= kLongTextBytes; };
  if (std::none_of(texts.begin(), texts.end(), is_long)) workspaces_.give_back(std::move(w));
  return truncated;
}

// As many of the first texts as go together. A long one goes alone, so only the first `Text` ever grows large.
size_t Classifier::tokenize_some(Texts texts, Workspace& w) const {
  size_t count = 0;
  for (size_t bytes = 0; count < std::min(texts.size(), kTextsTogether); ++count) {
    bytes += texts[count].size();
    if (count && bytes > kBytesTogether) break;
    Text& text = w.texts[count];
    tokenizer_->split(texts[count], w.remembered, text.tokens);
    text.size = std::min(text.tokens.size(), max_tokens_);
    text.hashes.assign(text.size, [&](size_t i) { return word_hash(text.tokens[i]); });
  }
  return count;
}

// It only saves time: the fresh words of all these texts pass through a CNN's filters in one product.
void Classifier::meet_words_together(size_t texts, Workspace& w) const {
  for (size_t row = 0; row < texts && w.cache.has_room(w.texts[row].size); ++row) {
    find_places(w.texts[row], 0, w.texts[row].size, w);
  }
  describe_fresh_words(w);
}

void Classifier::find_places(const Text& text, size_t first, size_t end, Workspace& w) const {
  for (size_t i = first; i < end; ++i) w.cache.prefetch_place(text.hashes[i]);
  w.places.resize(end - first);
  for (size_t i = first; i < end; ++i) w.places[i - first] = w.cache.place_of(text.hashes[i], text.tokens[i]);
}

void Classifier::describe_fresh_words(Workspace& w) const {
  const Texts words(w.cache.fresh.data(), w.cache.fresh.size());
  if (!words.size()) return;
  float* rows = w.cache.add_fresh_rows();
  for (size_t g = 0; g < character_bags_.size(); ++g) {
    const auto& [bags, word_column] = character_bags_[g];
    bags.describe(words, w.scratch, w.cache.ngrams[g], rows + word_column, word_width_);
  }
  for (const PlacedEncoder& placed : encoders_) {
    placed.encoder->describe(words, w.scratch, rows + placed.word_column, word_width_);
  }
  w.cache.fresh.clear();
}

// Fills a text's row of every part's inputs, which starts as zeros.
void Classifier::encode(const Text& text, Workspace& w, float* inputs) const {
  for (size_t g = 0; g < word_bags_.size(); ++g) {
    std::vector<int32_t>& ids = w.scratch.found;
    ids.clear();
    word_bags_[g].index().find(text.hashes, ids);
    w.word_bags[g].tally.add(ids.data(), ids.size());
    word_bags_[g].weigh(w.word_bags[g], false);
  }
  for (BagState& state : w.character_bags) std::fill(state.sums.begin(), state.sums.end(), 0.0f);
  for (const PlacedEncoder& placed : encoders_) placed.encoder->start(inputs + placed.input_column);
  for (size_t first = 0; word_width_ && first < text.size; first += kStretch) {
    read_stretch(text, first, std::min(text.size, first + kStretch), w, inputs);
  }
  for (size_t g = 0; g < character_bags_.size(); ++g) character_bags_[g].bags.weigh(w.character_bags[g], true);
  for (const PlacedEncoder& placed : encoders_) placed.encoder->finish(text.size, inputs + placed.input_column);
  for (size_t g = 0; g < word_bags_.size(); ++g) word_bags_[g].finish(w.word_bags[g], w.scratch, inputs);
  for (size_t g = 0; g < character_bags_.size(); ++g) {
    character_bags_[g].bags.finish(w.character_bags[g], w.scratch, inputs);
  }
}

void Classifier::add_given(const float* given, float* inputs) const {
  for (const Part& part : parts_) {
    float* last = inputs + part.column + part.width - part.given;
    for (size_t j = 0; j < part.given; ++j) last[j] += *given++;
  }
}

// Gives the rows of these words to the bags of characters and to the encoders.
void Classifier::read_stretch(const Text& text, size_t first, size_t end, Workspace& w, float* inputs) const {
  const size_t count = end - first, before = std::min(context_, first), after = std::min(context_, text.size - end);
  w.cache.make_room(before + count + after);
  find_places(text, first - before, end + after, w);
  describe_fresh_words(w);
  w.places.insert(w.places.begin(), context_ - before, WordCache::kPadding);
  w.places.insert(w.places.end(), context_ - after, WordCache::kPadding);
  const int32_t* places = w.places.data() + context_;

  for (size_t g = 0; g < character_bags_.size(); ++g) {
    BagState& state = w.character_bags[g];
    const Ragged& ngrams = w.cache.ngrams[g];
    const Table sums = w.cache.columns(character_bags_[g].word_column, state.sums.size());
    prefetch_rows(sums, places, count);
    for (size_t i = 0; i < count; ++i) prefetch(ngrams.ids.data() + ngrams.offsets[places[i]]);
    for (size_t i = 0; i < count; ++i) {
      const int64_t* ends = &ngrams.offsets[places[i]];
      state.tally.add(ngrams.ids.data() + ends[0], ends[1] - ends[0]);
    }
    algebra().sum_rows(sums, places, ones(w.scratch, count), count, state.sums.data());
  }
  for (const PlacedEncoder& placed : encoders_) {
    const float** rows = room_in(w.scratch.rows, w.places.size());
    for (size_t i = 0; i < w.places.size(); ++i) rows[i] = w.cache.row(w.places[i]) + placed.word_column;
    placed.encoder->read(rows + context_, count, end == text.size, w.scratch, inputs + placed.input_column);
  }
}

}  // namespace textnn
