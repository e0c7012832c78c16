// Binds the making of models, from what engine.py, fasttext.py and language_model.py give, and their scores.
#include "../backoff.h"
#include "../classifier.h"
#include "../fasttext.h"
#include "convert.h"

namespace textnn {
namespace {

Bag bag_of(nb::dict given) {
  Bag bag;
  bag.index = object_of<NgramIndex>(given["index"]);
  bag.is_mean = as<bool>(given["mean"]);
  bag.scale = as<float>(given["scale"]);
  if (given.contains("importance")) bag.importance = as<Array<float>>(given["importance"]);
  if (given.contains("table")) {
    bag.table = as<Table>(given["table"]);
  } else {
    bag.gains = {as<Array<int32_t>>(given["labels"]), as<Array<int32_t>>(given["offsets"]),
                 as<Array<float>>(given["gains"]), as<Array<float>>(given["unseen"])};
  }
  return bag;
}

Poolings::Kind pooling_named(std::string_view name) {
  if (name == "sum") return Poolings::Kind::kSum;
  if (name == "mean") return Poolings::Kind::kMean;
  if (name == "max") return Poolings::Kind::kMax;
  check(name == "min", "a pooling is unknown");
  return Poolings::Kind::kMin;
}

std::shared_ptr<const Encoder> encoder_of(nb::dict given) {
  const auto subwords = given.contains("subwords") ? object_of<NgramIndex>(given["subwords"]) : nullptr;
  Embedding embedding(as<Array<uint64_t>>(given["vocabulary"]), subwords, as<Table>(given["table"]));
  std::vector<Poolings::Kind> kinds;
  if (given.contains("pooling")) {
    for (nb::handle name : given["pooling"]) kinds.push_back(pooling_named(utf8(name)));
  }
  if (!given.contains("widths")) return std::make_shared<Pooling>(std::move(embedding), kinds);
  Convolution first(std::move(embedding), as<std::vector<size_t>>(given["widths"]),
                    as<Matrix<const float>>(given["filters"]), as<Array<float>>(given["bias"]),
                    activation_named(utf8(given["activation"])));
  if (!given.contains("second")) return std::make_shared<Convolution>(std::move(first));
  const nb::object second = given["second"];
  const Dense layer(as<Matrix<const float>>(second[0]), as<Array<float>>(second[1]));
  return std::make_shared<TwoLayers>(std::move(first), layer, kinds);
}

Part part_of(nb::dict given) {
  Part part;
  part.weight = as<float>(given["weight"]);
  part.given = as<size_t>(given["given"]);
  for (nb::handle bag : given["bags"]) part.bags.push_back(bag_of(as<nb::dict>(bag)));
  if (given.contains("encoder")) part.encoder = encoder_of(as<nb::dict>(given["encoder"]));
  if (!given.contains("layers")) {
    part.bias = as<Array<float>>(given["bias"]);
    return part;
  }
  for (nb::handle layer : given["layers"]) {
    part.layers.emplace_back(as<Matrix<const float>>(layer[0]), as<Array<float>>(layer[1]));
  }
  part.activate = activation_named(utf8(given["activation"]));
  part.residual = as<bool>(given["residual"]);
  part.shortcut = as<bool>(given["shortcut"]);
  return part;
}

nb::capsule make_classifier(nb::handle tokenizer, size_t max_tokens, nb::list described, size_t outputs) {
  std::vector<Part> parts;
  for (nb::handle part : described) parts.push_back(part_of(as<nb::dict>(part)));
  return handle_of<Model>(
      std::make_shared<Classifier>(object_of<Tokenizer>(tokenizer), max_tokens, std::move(parts), outputs));
}

nb::capsule make_dictionary(Array<uint8_t> entries, uint32_t words, uint32_t word_ngrams, uint32_t minn, uint32_t maxn,
                            uint32_t bucket, nb::handle kept) {
  std::optional<Array<int32_t>> buckets;
  if (!kept.is_none()) buckets = as<Array<int32_t>>(kept);
  const Dictionary::Hashing hashing{word_ngrams, minn, maxn, bucket};
  return handle_of(std::make_shared<Dictionary>(entries, words, hashing, buckets));
}

nb::capsule make_fasttext(nb::handle dictionary, nb::dict given) {
  const FastTextWeights weights{as<Matrix<const float>>(given["table"]),
                                as<Matrix<const uint8_t>>(given["codes"]),
                                as<Array<float>>(given["norms"]),
                                as<Matrix<const float>>(given["output"]),
                                as<Array<int32_t>>(given["tree"]),
                                as<Array<float>>(given["temperatures"]),
                                as<bool>(given["stepped"])};
  return handle_of<Model>(std::make_shared<FastText>(object_of<Dictionary>(dictionary), weights));
}

size_t logits(nb::handle handle, nb::list list, Matrix<float> out) {
  const Model& model = *object_of<Model>(handle);
  const Strings texts(list);
  return without_gil([&] { return model.logits(texts, out); });
}

size_t logits_given(nb::handle handle, nb::list list, Matrix<const float> given, Matrix<float> out) {
  const auto* classifier = dynamic_cast<const Classifier*>(object_of<Model>(handle).get());
  check(classifier != nullptr, "this model takes no given inputs");
  const Strings texts(list);
  return without_gil([&] { return classifier->logits(texts, given, out); });
}

Spelling spelling_of(nb::handle given) {
  Spelling spelling{{}, as<double>(given.attr("end")), as<double>(given.attr("unseen"))};
  for (auto [character, log_prob] : as<nb::dict>(given.attr("characters"))) {
    const char* at = utf8(character).data();
    spelling.characters[next_point(at)] = as<double>(log_prob);
  }
  return spelling;
}

nb::capsule make_backoff_scorer(nb::list given, nb::handle tokenizer, nb::list words, nb::handle spelling,
                                Array<float> unigrams, double unknown_fluency) {
  std::vector<Ngrams> orders;
  for (nb::handle order : given) {
    orders.push_back({as<Array<int64_t>>(order[0]), as<Array<float>>(order[1]), as<Array<float>>(order[2])});
  }
  return handle_of(std::make_shared<BackoffScorer>(orders, object_of<Tokenizer>(tokenizer), Strings(words),
                                                   spelling_of(spelling), unigrams, unknown_fluency));
}

// Lists of the texts' log-probabilities, tokens, unknown words, perplexities and fluencies.
nb::tuple backoff_scores(nb::handle handle, nb::list list, bool spelling) {
  const BackoffScorer& scorer = *object_of<BackoffScorer>(handle);
  const Strings texts(list);
  nb::list log_probs, tokens, unknown, perplexities, fluencies;
  for (const Score& score : without_gil([&] { return scorer.score(texts, spelling); })) {
    log_probs.append(score.log_prob);
    tokens.append(score.tokens);
    unknown.append(score.unknown);
    perplexities.append(score.perplexity());
    fluencies.append(score.fluency());
  }
  return nb::make_tuple(log_probs, tokens, unknown, perplexities, fluencies);
}

}  // namespace

void bind_models(nb::module_& module) {
  const auto any = nb::arg();
  module.def("classifier", make_classifier);
  module.def("fasttext_dictionary", make_dictionary, any, any, any, any, any, any, nb::arg().none());
  module.def("fasttext_rows", [](nb::handle dictionary, nb::list texts) {
    return object_of<Dictionary>(dictionary)->rows_of(Strings(texts));
  });
  module.def("fasttext_model", make_fasttext);
  module.def("logits", logits);
  module.def("logits_given", logits_given);
  module.def("backoff_scorer", make_backoff_scorer);
  module.def("backoff_scores", backoff_scores);
}

}  // namespace textnn
