"""Texts to tokens. Each distinct string is tokenised once, however often it occurs."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from textnn.config.tokenizer import TokenizerConfig
from textnn.runtime.ragged import Array, Ragged

if TYPE_CHECKING:
    import tokenizers

VERSION = 1
"""Saved in every run. A change to the tokens of any text needs a new version, beside this one."""

UNKNOWN_TOKEN = "<unk>"

# Scripts written without spaces: there, each character with its marks is a word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\u30fc"
_ASCII = r"(?:[a-zA-Z0-9_]++|[!-/:-@\n])(?![^\x00-\x7f])"  # adds no token of its own, but finds most of them faster
_WORD = regex.compile(rf"{UNKNOWN_TOKEN}|{_ASCII}|[\w--[{_UNSPACED}]]+|\X", regex.V1)
_UNBROKEN = regex.compile(r"[^\s\x1c-\x1f]+")
_CHARACTER = regex.compile(r"\X")
_WIDE = rf"[{_UNSPACED}\u3001-\u303f\uff01-\uff65]"
_NEEDLESS_SPACE = regex.compile(
    rf" (?=[.,;:!?%)\]}}])|(?<=[(\[{{]) |(?<=\w) (?=['’] (?:s|t|d|m|re|ve|ll)\b)"
    rf"|(?<=\w ['’]) (?=(?:s|t|d|m|re|ve|ll)\b)|(?<={_WIDE}\p{{M}}*) (?={_WIDE})"
)


@dataclass(frozen=True)
class Tokens:
    """Tokenised texts: each is a row of places in `lexicon`, which lists the distinct tokens."""

    lexicon: list[str]
    texts: Ragged

    def __len__(self) -> int:
        return len(self.texts)

    def head(self, most: int | None) -> "Tokens":
        """The first tokens of each text."""
        return self if most is None else Tokens(self.lexicon, self.texts.keep(self.texts.positions < most))

    def counts(self) -> Array:
        """How often each token of the lexicon occurs."""
        return self.texts.counts(len(self.lexicon))

    @staticmethod
    def join(pieces: Sequence["Tokens"]) -> "Tokens":
        """The texts of all the pieces, over one lexicon."""
        if len(pieces) == 1:
            return pieces[0]
        places: dict[str, int] = {}
        texts = [Ragged.of([])]
        for piece in pieces:
            new_ids = [places.setdefault(token, len(places)) for token in piece.lexicon]
            texts.append(piece.texts.renumber(np.array(new_ids, np.int32)))
        return Tokens(list(places), Ragged.join(texts))


@dataclass(frozen=True)
class Tokenizer:
    config: TokenizerConfig
    definition: str | None = None
    """The text of a `tokenizer.json`, for the `bpe` and `pretrained` types."""

    def __post_init__(self) -> None:
        # Tokenizers that give the same tokens are equal, so the parts of a mix share the work.
        object.__setattr__(self, "config", self.config.model_copy(update={"min_count": 1, "max_size": None}))

    def __call__(self, texts: pa.Array | Sequence[str]) -> Tokens:
        strings = texts if isinstance(texts, pa.Array) else pa.array(texts, pa.large_string())
        if len(strings) == 1:  # a lone text has nothing to share
            places = defaultdict[str, int](count().__next__)
            ids = np.array([places[token] for token in self.split(strings[0].as_py())], np.int32)
            return Tokens(list(places), Ragged(ids, np.array([0, len(ids)])))
        if self.config.type == "character":
            chunks, offsets = strings, np.arange(len(strings) + 1)
        else:
            split = pc.utf8_split_whitespace(strings)
            chunks = split.values
            offsets = split.offsets.to_numpy().astype(np.int64)
        encoded = chunks.dictionary_encode()
        pieces = self._tokenize_distinct(encoded.dictionary.to_pylist())
        return Tokens(pieces.lexicon, Ragged(encoded.indices.to_numpy(), offsets).expand(pieces.texts))

    def split(self, text: str) -> list[str]:
        """The plain twin of a call: one text's tokens, with nothing shared between its words."""
        chunks = [text] if self.config.type == "character" else text.split()
        return [token for tokens in self._split(chunks) for token in tokens]

    def word_spans(self, text: str) -> list[tuple[int, int]]:
        """Where the words of a text start and end."""
        pattern = _UNBROKEN if self.config.type == "whitespace" else _WORD
        chunks = _UNBROKEN.finditer(text)
        return [word.span() for chunk in chunks for word in pattern.finditer(text, *chunk.span())]

    def join(self, tokens: Sequence[str]) -> str:
        """Tokens as readable text."""
        if self.config.type == "character":
            return "".join(tokens)
        if self.definition is not None and self._pieces.decoder is not None:
            return self._pieces.decoder.decode(list(tokens)).strip()
        text = " ".join(tokens)
        return _NEEDLESS_SPACE.sub("", text) if self.config.type == "word" else text

    @property
    def pieces(self) -> list[str]:
        """All that a `bpe` tokenizer can give, whether or not training meets it."""
        return sorted(self._pieces.get_vocab()) if self.config.type == "bpe" else []

    def _tokenize_distinct(self, chunks: list[str]) -> Tokens:
        if self.config.type == "word":  # one pass over them all, with a line end after each
            end = "\n"
            found = _WORD.findall(self._normalised("\n".join([*chunks, ""])))
        else:
            end = ""
            found = [token for tokens in self._split(chunks) for token in (*tokens, "")]
        places = defaultdict(count().__next__, {end: -1})  # numbers each token as it first comes
        ids = np.fromiter(map(places.__getitem__, found), np.int32, len(found))
        ends = np.flatnonzero(ids < 0)
        return Tokens(list(places)[1:], Ragged(ids[ids >= 0], np.append(0, ends - np.arange(len(ends)))))

    def _normalised(self, text: str) -> str:
        return unicodedata.normalize("NFC", text.lower() if self.config.lowercase else text)

    def _split(self, chunks: list[str]) -> list[list[str]]:
        chunks = [self._normalised(chunk) for chunk in chunks]
        match self.config.type:
            case "word":
                return [_WORD.findall(chunk) for chunk in chunks]
            case "whitespace":
                return [[chunk] if chunk else [] for chunk in chunks]
            case "character":
                return [_CHARACTER.findall(chunk) for chunk in chunks]
            case "bpe" | "pretrained":
                # The space tells a byte-level tokenizer that a word starts here.
                words = [f" {chunk}" if chunk else "" for chunk in chunks]
                return [e.tokens for e in self._pieces.encode_batch(words, add_special_tokens=False)]

    @cached_property
    def _pieces(self) -> "tokenizers.Tokenizer":
        import tokenizers

        tokenizer = tokenizers.Tokenizer.from_str(self.definition or "")
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # "[CLS]" typed in a text is ordinary text
        return tokenizer


def learn_bpe(config: TokenizerConfig, texts: Iterable[str]) -> Tokenizer:
    """Byte-level pieces, so that no text holds an unknown one."""
    from tokenizers import Tokenizer as Pieces
    from tokenizers import decoders, models, pre_tokenizers, trainers

    plain = Tokenizer(TokenizerConfig(type="whitespace", lowercase=config.lowercase))
    pieces = Pieces(models.BPE())
    pieces.pre_tokenizer = pre_tokenizers.ByteLevel()
    pieces.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=config.max_size or 4000, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    lines = (" ".join(plain.split(line)) for line in texts)
    pieces.train_from_iterator(lines, trainer)
    return Tokenizer(config, pieces.to_str())
