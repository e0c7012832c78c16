// Tokenizer version 1. The plain cases are compiled; a chunk with any other goes to the reference, in tokenizer.py.
#pragma once

#include <functional>
#include <string>
#include <unordered_map>

#include "arrays.h"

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

// One text's tokens.
class Tokens {
 public:
  size_t size() const { return size_; }
  std::string_view operator[](size_t i) const { return {bytes_.data() + ends_[i], ends_[i + 1] - ends_[i]}; }

 private:
  friend class Tokenizer;

  void reserve(size_t bytes);  // room for so many more bytes, even if each is a token
  void add(std::string_view token);

  std::vector<char> bytes_;
  std::vector<size_t> ends_{0};
  size_t size_ = 0;
};

// What a thread keeps from text to text, for one tokenizer.
class TokenizerMemory {
  friend class Tokenizer;
  struct Character {
    uint32_t point, flags;
  };

  std::vector<Character> chunk_;
  std::unordered_map<std::string, std::vector<std::string>> remembered_;  // answers of the reference
  std::unordered_map<uint32_t, std::vector<uint32_t>> folded_;            // the plain forms of characters
};

class Tokenizer {
 public:
  enum class Type { kWord, kWhitespace, kKenlm, kCharacter, kPieces };

  // What the tokenizer asks of its host, on any thread. It remembers the answers.
  struct Callbacks {
    std::function<uint64_t(uint32_t point)> describe;             // its properties, packed as tokenizer.cpp reads them
    std::function<std::string(std::string_view character)> fold;  // its plain form; empty unless it normalises
    std::function<std::vector<std::string>(std::string_view chunk)> reference;  // its tokens
  };

  Tokenizer(Type type, bool lowercase, Callbacks callbacks)
      : type_(type), lowercase_(lowercase), normalize_(bool(callbacks.fold)), callbacks_(std::move(callbacks)) {}

  void split(std::string_view text, TokenizerMemory& memory, Tokens& tokens) const;

 private:
  const char* split_ascii(const char* at, const char* end, Tokens& tokens) const;
  const char* split_chunk(const char* at, const char* end, TokenizerMemory& memory, Tokens& tokens) const;
  bool split_plain(const TokenizerMemory& memory, Tokens& tokens) const;
  void ask_reference(std::string_view chunk, TokenizerMemory& memory, Tokens& tokens) const;
  const std::vector<uint32_t>& plain_form(uint32_t point, TokenizerMemory& memory) const;
  uint64_t properties(uint32_t point) const;
  bool keeps_chunks_whole() const { return type_ == Type::kWhitespace || type_ == Type::kKenlm; }

  Type type_;
  bool lowercase_, normalize_;
  Callbacks callbacks_;
};

// The distinct tokens, as they first come, and the texts as ids among them.
struct Tokenized {
  std::vector<std::string> lexicon;
  Ragged texts;
};

Tokenized tokenize(const Tokenizer& tokenizer, Texts texts);

}  // namespace textnn
