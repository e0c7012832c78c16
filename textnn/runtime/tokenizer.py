"""Texts to tokens."""

import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import chain, count
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from xxhash import xxh3_64_hexdigest

from . import native
from .errors import TextnnError
from .inputs import as_strings
from .normalization import INVISIBLE, normalized, plain_form
from .ragged import Array, Ragged, offsets_of

if TYPE_CHECKING:
    import regex
    import tokenizers

VERSION = 1
"""Saved in every run. A change to the tokens of any text needs a new version, beside this one."""

UNKNOWN_TOKEN = "<unk>"

# Scripts written without spaces: there, each character with its marks is a word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\u30fc"
_LETTER = rf"[\w--[{_UNSPACED}]]"
_WORD = rf"(?V1){UNKNOWN_TOKEN}|{_LETTER}+|\X"
_WORD_AS_TYPED = rf"(?V1){UNKNOWN_TOKEN}|{_LETTER}++(?:[{''.join(sorted(INVISIBLE))}]++{_LETTER}++)*+|\X"
_UNBROKEN = r"[^\s\x1c-\x1f]+"
_KENLM_WORD = r"[^ \t\r\n\0]+"
_CHARACTER = r"\X"
_WIDE = rf"[{_UNSPACED}\u3001-\u303f\uff01-\uff65]"
_NEEDLESS_SPACE = (
    rf" (?=[.,;:!?%)\]}}])|(?<=[(\[{{]) |(?<=\w) (?=['’] (?:s|t|d|m|re|ve|ll)\b)"
    rf"|(?<=\w ['’]) (?=(?:s|t|d|m|re|ve|ll)\b)|(?<={_WIDE}\p{{M}}*) (?={_WIDE})"
)
_PROPERTIES = (
    rf"(?V1){_LETTER}",
    r"(?V1)[[\p{GCB=Other}\p{GCB=LV}\p{GCB=LVT}]--\p{InCB=Linker}]",
    r"(?V1)[[\p{GCB=Extend}\p{GCB=SpacingMark}]--\p{InCB=Linker}]",
    r"\p{NFC_QC=Yes}",
)
# `regex` counts back through a run of flags at each one, and `unicodedata` sorts a run of marks by insertion.
_LONG_RUN = 64
_FLAGS = rf"[\U0001f1e6-\U0001f1ff]{{{_LONG_RUN}}}(?=[\U0001f1e6-\U0001f1ff])"
_MARKS = rf"[\p{{M}}\P{{ccc=0}}]{{{_LONG_RUN},}}"
_LONGEST_WORD = 100_000  # that is cut into pieces at once, at some hundreds of bytes a piece


@cache
def _compiled(pattern: str) -> "regex.Pattern[str]":
    import regex  # late, since the kernels read ASCII without it

    return regex.compile(pattern)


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


class _Settings(Protocol):
    @property
    def type(self) -> str: ...
    @property
    def lowercase(self) -> bool: ...
    @property
    def max_tokens(self) -> int | None: ...
    @property
    def normalize(self) -> bool | str: ...


@dataclass(frozen=True)
class TokenizerSettings:
    """The keys of the config's `tokenizer` section that decide a text's tokens."""

    type: str = "word"
    """Or `kenlm`, for an imported ARPA file: `whitespace`, but with KenLM's own white space."""
    lowercase: bool = True
    max_tokens: int | None = None
    normalize: bool = False


@dataclass(init=False, unsafe_hash=True)
class Tokenizer:
    """Tokenizers that give the same tokens are equal, so the parts of a mix share the work."""

    config: TokenizerSettings
    definition: str | None
    """The text of a `tokenizer.json`, for the `bpe` and `pretrained` types."""
    leading_space: bool
    """Whether that tokenizer must be told by a space that a word starts."""

    def __init__(self, config: _Settings, definition: str | None = None, leading_space: bool | None = None) -> None:
        self.config = TokenizerSettings(config.type, config.lowercase, config.max_tokens, config.normalize is True)
        self.definition = definition
        self.leading_space = self._needs_space() if leading_space is None else leading_space

    def __reduce__(self) -> tuple[Any, ...]:
        return Tokenizer, (self.config, self.definition, self.leading_space)

    def __call__(self, texts: Iterable[str]) -> Tokens:
        """All the tokens, whatever `max_tokens` is."""
        strings = as_strings(texts)
        if native.kernels is None:
            return self.plain_tokens(strings)
        lexicon, arrays = native.kernels.tokenize(self.handle, strings)
        return Tokens(lexicon, Ragged(*arrays))

    @cached_property
    def handle(self) -> object:
        """The kernels' tokenizer. It asks a copy of this one, since a cycle through C++ would never be freed."""
        reference = Tokenizer(self.config, self.definition, self.leading_space).split
        fold = partial(plain_form, lowercase=self.config.lowercase) if self.config.normalize else None
        return native.kernels.tokenizer(self.config.type, self.config.lowercase, _describe, fold, reference)

    def fold(self, word: str) -> str:
        """The word in the case and the form that its tokens have."""
        if self.config.normalize and not word.isascii():
            return _composed(normalized(word, self.config.lowercase))
        return word.lower() if self.config.lowercase else word

    def plain_tokens(self, texts: list[str]) -> Tokens:
        """The twin of the kernel. Each distinct chunk is tokenised once."""
        chunks = [self._chunks(text) for text in texts]
        places = defaultdict[str, int](count().__next__)  # numbers each as it first comes
        ids = np.fromiter(map(places.__getitem__, chain.from_iterable(chunks)), np.int32)
        lexicon = defaultdict[str, int](count().__next__)
        pieces = Ragged.of([[lexicon[token] for token in tokens] for tokens in self._split(list(places))])
        offsets = offsets_of(np.fromiter(map(len, chunks), np.int64, len(chunks)))
        return Tokens(list(lexicon), Ragged(ids, offsets).expand(pieces))

    def read(self, text: str) -> list[str]:
        """The tokens of one text that a model reads."""
        return self.split(text)[: self.config.max_tokens]

    def split(self, text: str) -> list[str]:
        """One text's tokens. This is the reference, which defines them."""
        return [token for tokens in self._split(self._chunks(text)) for token in tokens]

    def word_spans(self, text: str) -> list[tuple[int, int]]:
        """Where the words of a text start and end."""
        word = _WORD_AS_TYPED if self.config.normalize else _WORD
        pattern, spans = _compiled(_UNBROKEN if self.config.type == "whitespace" else word), []
        for chunk in _compiled(_UNBROKEN).finditer(text):
            start = chunk.start()
            for piece in [chunk[0]] if self.config.type == "whitespace" else _between_flags(chunk[0]):
                spans += [(start + found.start(), start + found.end()) for found in pattern.finditer(piece)]
                start += len(piece)
        return spans

    def join(self, tokens: Sequence[str]) -> str:
        """Tokens as readable text."""
        if self.config.type == "character":
            return "".join(tokens)
        if self.definition is not None and self._pieces.decoder is not None:
            return self._pieces.decoder.decode(list(tokens)).strip()
        text = " ".join(tokens)
        return _compiled(_NEEDLESS_SPACE).sub("", text) if self.config.type == "word" else text

    @property
    def pieces(self) -> list[str]:
        """All that a `bpe` tokenizer can give, whether or not training meets it."""
        return sorted(self._pieces.get_vocab()) if self.config.type == "bpe" else []

    def _chunks(self, text: str) -> list[str]:
        if self.config.type == "kenlm":
            return _compiled(_KENLM_WORD).findall(text)
        return [text] if self.config.type == "character" else text.split()

    def _split(self, chunks: list[str]) -> list[list[str]]:
        chunks = [_composed(self.fold(chunk)) for chunk in chunks]
        match self.config.type:
            case "word" | "character":
                find = _compiled(_WORD if self.config.type == "word" else _CHARACTER).findall
                return [[token for piece in _between_flags(chunk) for token in find(piece)] for chunk in chunks]
            case "whitespace" | "kenlm":
                return [[chunk] if chunk else [] for chunk in chunks]
        return [self._pieces_of(" " * self.leading_space + chunk) if chunk else [] for chunk in chunks]

    def _pieces_of(self, word: str) -> list[str]:
        cuts = (word[first : first + _LONGEST_WORD] for first in range(0, len(word), _LONGEST_WORD))
        return [
            sys.intern(piece) for cut in cuts for piece in self._pieces.encode(cut, add_special_tokens=False).tokens
        ]

    def _needs_space(self) -> bool:
        """A byte-level tokenizer does. One like Llama's adds its own, and would make a token of a second."""
        if self.config.type != "pretrained" or self.definition is None:
            return True
        bare, spaced = (self._pieces.encode(word, add_special_tokens=False).tokens for word in ("the", " the"))
        return len(spaced) <= len(bare) or spaced[1:] != bare

    @cached_property
    def _pieces(self) -> "tokenizers.Tokenizer":
        import tokenizers

        try:
            tokenizer = tokenizers.Tokenizer.from_str(self.definition or "")
        except Exception as error:  # the library has no class of its own
            raise TextnnError(f"the model's tokenizer.json can't be read ({error}). Fetch it again.") from None
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # "[CLS]" typed in a text is ordinary text
        return tokenizer


def _describe(point: int) -> int:
    """A character's properties, in the bits that tokenizer.cpp names."""
    character = chr(point)
    lower = character.lower()
    special_case = len(lower) > 1 or character == "Σ"
    word, base, mark, stable = (bool(_compiled(pattern).match(character)) for pattern in _PROPERTIES)
    stable &= unicodedata.is_normalized("NFC", character)
    folds = special_case or (plain_form(character, False), plain_form(character, True)) != (character, lower)
    flags = [True, character.isspace(), word, base, mark, not stable, special_case, folds]
    bits = sum(flag << bit for bit, flag in enumerate(flags))
    return bits | unicodedata.combining(character) << 8 | ord(lower[0]) << 32


def _between_flags(chunk: str) -> Iterator[str]:
    """The chunk, cut between whole flags wherever many follow one another."""
    start = 0
    if len(chunk) > _LONG_RUN:
        for flags in _compiled(_FLAGS).finditer(chunk):
            yield chunk[start : flags.end()]
            start = flags.end()
    yield chunk[start:]


def _composed(chunk: str) -> str:
    """In NFC."""
    if len(chunk) >= _LONG_RUN and not unicodedata.is_normalized("NFC", chunk):
        chunk = _compiled(_MARKS).sub(lambda marks: _in_canonical_order(marks[0]), chunk)
    return unicodedata.normalize("NFC", chunk)


def _in_canonical_order(marks: str) -> str:
    marks = marks.translate({ord(mark): unicodedata.normalize("NFD", mark) for mark in set(marks)})
    classes = np.fromiter(map(unicodedata.combining, marks), np.uint8, len(marks))
    order = np.lexsort((classes, (classes == 0).cumsum()))  # a mark of class 0 keeps its place
    return np.frombuffer(marks.encode("utf-32-le"), "<u4")[order].tobytes().decode("utf-32-le")


def unicode_versions() -> dict[str, str]:
    import regex

    return {"regex": regex.__version__, "unicodedata": unicodedata.unidata_version}


def probe(alphabet: str) -> str:
    """A digest of how these characters are cut, each set between two letters of its own script."""
    letters = {ord(character) >> 7: character for character in reversed(alphabet) if character.isalpha()}
    text = " ".join(character.join([letters.get(ord(character) >> 7, character)] * 2) for character in alphabet)
    cuts = [Tokenizer(TokenizerSettings(kind)).split(text) for kind in ("word", "character")]
    return xxh3_64_hexdigest("\n".join(chain(*cuts)).encode())
