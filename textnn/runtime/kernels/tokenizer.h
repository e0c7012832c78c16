// Tokenizer version 1. The plain cases are compiled; a chunk with any other goes to the Python reference.
#pragma once

#include <string>
#include <unordered_map>

#include "kernels.h"

namespace textnn {

// Takes the next code point off valid UTF-8.
inline uint32_t next_point(const char*& at) {
  const uint32_t first = uint8_t(*at++);
  if (first < 0x80) return first;
  int more = first < 0xE0 ? 1 : first < 0xF0 ? 2 : 3;
  uint32_t point = first & (0x3F >> more);
  while (more--) point = point << 6 | (uint8_t(*at++) & 0x3F);
  return point;
}

// XXH3, as Python's `xxhash` gives it.
uint64_t word_hash(std::string_view word);

// One text's tokens. A thread keeps one of these from text to text, for one tokenizer.
class Tokens {
 public:
  size_t size() const { return size_; }
  std::string_view operator[](size_t i) const { return {bytes_.data() + ends_[i], ends_[i + 1] - ends_[i]}; }

 private:
  friend class Tokenizer;
  struct Character {
    uint32_t point, flags;
  };

  void reserve(size_t bytes);  // room for so many more bytes, even if each is a token
  void add(std::string_view token);

  std::vector<char> bytes_;
  std::vector<size_t> ends_{0};
  size_t size_ = 0;
  std::vector<Character> chunk_;
  std::unordered_map<std::string, std::vector<std::string>> remembered_;  // answers of the reference
  std::unordered_map<uint32_t, std::vector<uint32_t>> folded_;            // the plain forms of characters
};

class Tokenizer {
 public:
  enum class Type { kWord, kWhitespace, kCharacter, kPieces };

  // `describe` gives a code point's properties, and `reference` a chunk's tokens. `fold` gives a character's plain
  // form, and is None unless the tokenizer normalises.
  Tokenizer(Type type, bool lowercase, nb::callable describe, nb::object fold, nb::callable reference)
      : type_(type),
        lowercase_(lowercase),
        normalize_(!fold.is_none()),
        describe_(describe),
        reference_(reference),
        fold_(fold) {}

  // Needs no GIL, and takes it when it must ask Python.
  void split(std::string_view text, Tokens& tokens) const;

 private:
  const char* split_ascii(const char* at, const char* end, Tokens& tokens) const;
  const char* split_chunk(const char* at, const char* end, Tokens& tokens) const;
  bool split_plain(Tokens& tokens) const;
  void ask_reference(std::string_view chunk, Tokens& tokens) const;
  const std::vector<uint32_t>& plain_form(uint32_t point, Tokens& tokens) const;
  uint64_t properties(uint32_t point) const;

  Type type_;
  bool lowercase_, normalize_;
  nb::callable describe_, reference_;
  nb::object fold_;
};

}  // namespace textnn
