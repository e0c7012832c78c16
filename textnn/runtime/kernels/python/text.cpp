// Binds the tokenizer, the hashes and the n-grams.
#include "../ngrams.h"
#include "../tokenizer.h"
#include "../word_hash.h"
#include "convert.h"

namespace textnn {
namespace {

Tokenizer::Type type_named(std::string_view name) {
  if (name == "word") return Tokenizer::Type::kWord;
  if (name == "whitespace") return Tokenizer::Type::kWhitespace;
  if (name == "kenlm") return Tokenizer::Type::kKenlm;
  return name == "character" ? Tokenizer::Type::kCharacter : Tokenizer::Type::kPieces;
}

// The kernels run without the GIL, so each callback takes it. `fold` is None unless the tokenizer normalises.
nb::capsule make_tokenizer(nb::str type, bool lowercase, nb::callable describe, nb::object fold,
                           nb::callable reference) {
  Tokenizer::Callbacks callbacks;
  callbacks.describe = [describe](uint32_t point) {
    nb::gil_scoped_acquire python;
    return nb::cast<uint64_t>(describe(point));
  };
  if (!fold.is_none()) {
    callbacks.fold = [fold](std::string_view character) {
      nb::gil_scoped_acquire python;
      return std::string(utf8(fold(to_str(character))));
    };
  }
  callbacks.reference = [reference](std::string_view chunk) {
    nb::gil_scoped_acquire python;
    const nb::object found = reference(to_str(chunk));
    std::vector<std::string> tokens;
    for (nb::handle token : found) tokens.emplace_back(utf8(token));
    return tokens;
  };
  return handle_of(std::make_shared<Tokenizer>(type_named(utf8(type)), lowercase, std::move(callbacks)));
}

nb::tuple tokenize_list(nb::handle handle, nb::list list) {
  const Tokenizer& tokenizer = *object_of<Tokenizer>(handle);
  const Strings texts(list);
  Tokenized tokenized = without_gil([&] { return tokenize(tokenizer, texts); });
  nb::list lexicon;
  for (const std::string& word : tokenized.lexicon) lexicon.append(to_str(word));
  return nb::make_tuple(lexicon, to_arrays(std::move(tokenized.texts)));
}

nb::object word_hashes(nb::list words) {
  std::vector<uint64_t> hashes;
  for (nb::handle word : words) hashes.push_back(word_hash(utf8(word)));
  return to_numpy(std::move(hashes));
}

}  // namespace

void bind_text(nb::module_& module) {
  module.def("tokenizer", make_tokenizer, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  module.def("tokenize", tokenize_list);
  module.def("word_hashes", word_hashes);
  module.def("ngram_index", [](bool of_words, std::vector<int> sizes, std::vector<int> skips, Array<uint64_t> keys) {
    return handle_of(std::make_shared<NgramIndex>(of_words, sizes, skips, keys));
  });
  module.def("count_word_ngrams",
             [](nb::handle handle, Array<uint64_t> words, Array<int32_t> ids, Array<int64_t> offsets) {
               const NgramIndex& index = *object_of<NgramIndex>(handle);
               return without_gil([&] { return count_word_ngrams(index, words, ids, offsets); });
             });
  module.def("spell", [](nb::handle index, nb::list words) {
    Symbols symbols;
    Ragged spellings;
    object_of<NgramIndex>(index)->spell(Strings(words), symbols, spellings);
    return spellings;
  });
}

}  // namespace textnn
