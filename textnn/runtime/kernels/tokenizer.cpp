#include "tokenizer.h"

#include <array>
#include <atomic>
#include <cstring>

#include "hash_table.h"
#include "word_hash.h"

namespace textnn {
namespace {

// A code point's properties, as `describe` in tokenizer.py packs them. Its lower case is in the upper half.
enum Flag : uint32_t {
  kKnown = 1,
  kSpace = 2,
  kWord = 4,          // it runs on into a word
  kBase = 8,          // it joins nothing but the marks that follow it
  kMark = 16,         // it joins what is before it, and nothing else
  kUnstable = 32,     // NFC may change it
  kSpecialCase = 64,  // its lower case is longer, or depends on its neighbours
  kFolds = 128,       // normalising does more to it than lowering its case
};
constexpr int kClassShift = 8;  // of the combining class

std::atomic<uint64_t> described[0x110000];  // filled as characters are met

constexpr std::array<uint8_t, 256> kAscii = [] {
  std::array<uint8_t, 256> flags{};
  for (int c = 0; c < 128; ++c) {
    const bool word = (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_';
    const bool space = (c >= '\t' && c <= '\r') || (c >= 0x1C && c <= ' ');
    flags[c] = uint8_t(kKnown + word * kWord + space * kSpace + (c >= ' ' && c < 127) * kBase);
  }
  return flags;
}();

// For KenLM, nothing but these parts words.
constexpr std::array<uint8_t, 256> kKenlmAscii = [] {
  std::array<uint8_t, 256> flags{};
  for (int c = 0; c < 128; ++c)
    flags[c] = uint8_t(kKnown + (!c || c == ' ' || c == '\t' || c == '\r' || c == '\n') * kSpace);
  return flags;
}();

constexpr std::string_view kUnknown = "<unk>";
constexpr size_t kMostRemembered = 50'000, kLongestRemembered = 100;

inline char lower(char c) { return char(c + 32 * (uint8_t(c - 'A') < 26)); }

// Whether one of eight bytes is outside ASCII, or is a "<".
inline bool may_stop(const char* at) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  uint64_t bytes;
  std::memcpy(&bytes, at, sizeof bytes);
  return (bytes | ((bytes ^ kOnes * '<') - kOnes)) & kOnes * 0x80;
}

char* put_point(uint32_t point, char* out) {
  if (point < 0x80) return *out = char(point), out + 1;
  int more = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  *out++ = char(0xFF80 >> more | point >> 6 * more);
  while (more--) *out++ = char(0x80 | (point >> 6 * more & 0x3F));
  return out;
}

}  // namespace

void Tokens::reserve(size_t bytes) {
  if (bytes_.size() <= ends_[size_] + bytes) bytes_.resize(ends_[size_] + bytes + bytes / 2 + 64);
  if (ends_.size() <= size_ + bytes + 1) ends_.resize(size_ + bytes + 64);
}

void Tokens::add(std::string_view token) {
  reserve(token.size());
  std::copy(token.begin(), token.end(), bytes_.begin() + ends_[size_]);
  ends_[size_ + 1] = ends_[size_] + token.size();
  ++size_;
}

void Tokenizer::split(std::string_view text, TokenizerMemory& memory, Tokens& tokens) const {
  tokens.size_ = 0;
  const char *at = text.data(), *end = at + text.size();
  while (at < end) {
    if (type_ == Type::kWord || keeps_chunks_whole()) at = split_ascii(at, end, tokens);
    if (at < end) at = split_chunk(at, end, memory, tokens);
  }
}

// Tokens, up to the start of the first chunk that is not ASCII or that may hold <unk>. No branch is taken at a token's
// edge, since none could be predicted: each byte is written, and kept or overwritten.
const char* Tokenizer::split_ascii(const char* at, const char* end, Tokens& tokens) const {
  const bool whole_chunks = keeps_chunks_whole();
  const auto& ascii = type_ == Type::kKenlm ? kKenlmAscii : kAscii;
  const char* stop = at;
  for (; stop < end; ++stop) {
    while (end - stop > 8 && !may_stop(stop)) stop += 8;
    if (!ascii[uint8_t(*stop)] || (!whole_chunks && *stop == '<' && end - stop > 4 && lower(stop[1]) == 'u')) break;
  }
  while (stop < end && stop > at && !(ascii[uint8_t(stop[-1])] & kSpace)) --stop;
  tokens.reserve(stop - at);
  char* bytes = tokens.bytes_.data();
  size_t* ends = tokens.ends_.data();
  size_t count = tokens.size_, size = ends[count];
  const bool lowercase = lowercase_;
  for (bool in_word = false; at < stop; ++at) {
    const uint8_t flags = ascii[uint8_t(*at)];
    const bool kept = !(flags & kSpace), word = whole_chunks ? kept : flags & kWord;
    bytes[size] = lowercase ? lower(*at) : *at;
    size += kept;
    count += kept & !(word & in_word);
    ends[count] = size;
    in_word = word;
  }
  tokens.size_ = count;
  return stop;
}

// One chunk in any script, and the space after it.
const char* Tokenizer::split_chunk(const char* at, const char* end, TokenizerMemory& memory, Tokens& tokens) const {
  const char *start = at, *last = at;
  bool plain = type_ != Type::kPieces;
  uint32_t previous_class = 0;
  memory.chunk_.clear();
  const auto add = [&](uint32_t point, uint64_t found) {
    const uint32_t combining = uint32_t(found) >> kClassShift;
    if (found & kUnstable || (combining && combining < previous_class)) plain = false;
    previous_class = combining;
    memory.chunk_.push_back({point, uint32_t(found)});
  };
  for (; at < end; last = at) {
    uint32_t point = next_point(at);
    uint64_t found = properties(point);
    const bool is_space = type_ == Type::kKenlm ? point < 128 && kKenlmAscii[point] & kSpace : found & kSpace;
    if (is_space && type_ != Type::kCharacter) break;
    if (!plain) continue;
    if (normalize_ && found & kFolds) {
      for (const uint32_t folded : plain_form(point, memory)) add(folded, properties(folded));
      continue;
    }
    if (lowercase_ && found & kSpecialCase) plain = false;
    if (lowercase_ && found >> 32 != point) found = properties(point = uint32_t(found >> 32));
    add(point, found);
  }
  if (last > start && !(plain && split_plain(memory, tokens)))
    ask_reference({start, size_t(last - start)}, memory, tokens);
  return at;
}

// Cuts a chunk that is already in lower case and NFC. False if some character's boundary needs the reference.
bool Tokenizer::split_plain(const TokenizerMemory& memory, Tokens& tokens) const {
  const auto& chunk = memory.chunk_;
  const size_t before = tokens.size_, size = chunk.size();
  const auto is_unknown = [&](size_t i) {
    const auto same = [](char c, TokenizerMemory::Character other) { return uint32_t(c) == other.point; };
    return size - i >= kUnknown.size() && std::equal(kUnknown.begin(), kUnknown.end(), &chunk[i], same);
  };
  for (size_t first = 0, end; first < size; first = end) {
    end = first + 1;
    if (keeps_chunks_whole()) {
      end = size;
    } else if (type_ == Type::kWord && chunk[first].flags & kWord) {
      while (end < size && chunk[end].flags & kWord) ++end;
    } else if (type_ == Type::kWord && is_unknown(first)) {
      end = first + kUnknown.size();
    } else {
      while (end < size && chunk[end].flags & kMark) ++end;
      if (!(chunk[first].flags & kBase) || (end < size && !(chunk[end].flags & kBase))) {
        tokens.size_ = before;
        return false;
      }
    }
    tokens.reserve(4 * (end - first));
    char* out = tokens.bytes_.data() + tokens.ends_[tokens.size_];
    for (size_t i = first; i < end; ++i) out = put_point(chunk[i].point, out);
    tokens.ends_[++tokens.size_] = out - tokens.bytes_.data();
  }
  return true;
}

void Tokenizer::ask_reference(std::string_view chunk, TokenizerMemory& memory, Tokens& tokens) const {
  const bool is_short = chunk.size() <= kLongestRemembered;
  if (auto known = is_short ? memory.remembered_.find(std::string(chunk)) : memory.remembered_.end();
      known != memory.remembered_.end()) {
    for (const std::string& token : known->second) tokens.add(token);
    return;
  }
  std::vector<std::string> answer = callbacks_.reference(chunk);
  for (const std::string& token : answer) tokens.add(token);
  if (!is_short) return;
  if (memory.remembered_.size() >= kMostRemembered) memory.remembered_.clear();
  memory.remembered_[std::string(chunk)] = std::move(answer);
}

const std::vector<uint32_t>& Tokenizer::plain_form(uint32_t point, TokenizerMemory& memory) const {
  if (auto known = memory.folded_.find(point); known != memory.folded_.end()) return known->second;
  char bytes[4];
  std::vector<uint32_t> points;
  const std::string text = callbacks_.fold({bytes, size_t(put_point(point, bytes) - bytes)});
  for (const char* at = text.data(); at < text.data() + text.size();) points.push_back(next_point(at));
  return memory.folded_[point] = points;
}

uint64_t Tokenizer::properties(uint32_t point) const {
  if (point < 128) return kAscii[point] | uint64_t(lower(char(point))) << 32;
  check(point < std::size(described), "a code point is out of range");
  uint64_t found = described[point].load(std::memory_order_relaxed);
  if (!found) {
    found = callbacks_.describe(point);
    described[point].store(found, std::memory_order_relaxed);
  }
  return found;
}

Tokenized tokenize(const Tokenizer& tokenizer, Texts texts) {
  Tokenized out;
  TokenizerMemory memory;
  Tokens tokens;
  HashTable places;
  for (const std::string_view text : texts) {
    tokenizer.split(text, memory, tokens);
    for (size_t i = 0; i < tokens.size(); ++i) {
      const uint32_t place = places.insert(word_hash(tokens[i]), uint32_t(out.lexicon.size()));
      if (place == out.lexicon.size()) out.lexicon.emplace_back(tokens[i]);
      out.texts.ids.push_back(int32_t(place));
    }
    out.texts.end_row();
  }
  return out;
}

}  // namespace textnn
