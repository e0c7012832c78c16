"""Featurizers as JSON values and named arrays, and back."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import xxhash

from textnn.config.models import embedding_of, features_of
from textnn.config.schema import Config, Part
from textnn.runtime.features import Bag, Featurizer
from textnn.runtime.ngrams import NgramIndex, NgramKind
from textnn.runtime.ragged import Array
from textnn.runtime.tokenizer import Tokenizer
from textnn.runtime.vocabulary import Vocabulary

Entry = dict[str, Any]


def pack(featurizers: Sequence[Featurizer]) -> tuple[list[Entry], dict[str, Array]]:
    """An array is named by its contents, so parts that share one store it once."""
    arrays = {}

    def stored(array: Array | None) -> str | None:
        if array is None:
            return None
        name = f"{array.dtype}-{xxhash.xxh3_64_hexdigest(array.tobytes())}"
        arrays[name] = array
        return name

    entries = [
        {
            "tokenizer": own.tokenizer.definition,
            "words": own.vocabulary.words,
            "tags": None if own.tags is None else own.tags.words,
            "subwords": stored(None if own.subwords is None else own.subwords.keys),
            "bags": [{"keys": stored(bag.index.keys), "importance": stored(bag.importance)} for bag in own.bags],
        }
        for own in featurizers
    ]
    return entries, arrays


def unpack(config: Config, entries: Sequence[Entry], arrays: dict[str, Array]) -> list[Featurizer]:
    @cache
    def index(kind: NgramKind, name: str) -> NgramIndex:
        return NgramIndex(kind, arrays[name])

    def featurizer(part: Part, entry: Entry) -> Featurizer:
        bags = tuple(
            Bag(own, index(NgramKind.of(own), bag["keys"]), bag["importance"] and arrays[bag["importance"]])
            for own, bag in zip(features_of(part.model), entry["bags"], strict=True)
        )
        sizes = embedding.subwords if (embedding := embedding_of(part.model)) else ()
        return Featurizer(
            Tokenizer(part.tokenizer, entry["tokenizer"]),
            Vocabulary(entry["words"]),
            bags,
            None if entry["tags"] is None else Vocabulary(entry["tags"]),
            index(NgramKind(False, sizes), entry["subwords"]) if sizes else None,
        )

    return [featurizer(part, entry) for part, entry in zip(config.parts, entries, strict=True)]
