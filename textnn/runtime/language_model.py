"""A trained language model: scoring, predicting and sampling text."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np

from . import native
from .backoff import BackoffModel
from .context import with_line_ends
from .errors import TextnnError
from .inputs import as_strings, one_string
from .mixture import Mixture
from .ragged import Array, Ragged, offsets_of
from .run import Run
from .sampling import Prefixes, Sampling, word_endings
from .similar import SimilarWords
from .threads import in_parallel
from .tokenizer import Tokenizer
from .vocabulary import LINE_END, RESERVED, UNKNOWN

_UNKNOWN_FLUENCY = -1.0  # about that of a shuffled word
_TEXTS_TOGETHER = 1024  # on one thread
_CHARACTERS_TOGETHER = 1 << 20


def perplexity(loss: float | Array) -> Array:
    return np.exp(np.minimum(loss, 700))  # stays a finite number, which JSON can hold


@dataclass
class TokenScore:
    text: str
    """A line's end is "\\n"."""
    log_prob: float
    unknown: bool


@dataclass
class Score:
    """`vars` has the last two fields only if they were asked for."""

    log_prob: float
    """The natural logarithm of the text's probability, with the spelling of its unknown words unless that is off."""
    tokens: int
    """Line ends count."""
    oov: int
    """How many of the tokens are unknown words."""
    perplexity: float
    fluency: float | None = field(default=None, init=False)
    """The mean log of how much likelier a token is in its context than out of any. An unknown word counts as -1."""
    per_token: list[TokenScore] | None = field(default=None, init=False)


class LanguageModel(SimilarWords):
    """A trained language model. Threads can share it, and it pickles."""

    def __init__(self, run: Run) -> None:
        self._run, self._model = run, Mixture(run)

    def __repr__(self) -> str:
        return f"<textnn language model: {self._run.kinds}, {len(self._model.vocabulary):,} tokens>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._run,), {k: v for k, v in vars(self).items() if not k.startswith("_")}

    def tokenize(self, text: str) -> list[str]:
        """The tokens that it reads, without line ends."""
        return self._model.tokenizer.read(one_string(text, self._run.max_text_chars))

    def score(
        self,
        texts: str | Iterable[str],
        per_token: bool = False,
        spelling: bool = True,
        fluency: bool = False,
        fast: bool = False,
    ) -> list[Score]:
        """One score for each text. Every line starts with an empty context, and a text is the sum of its lines.

        With `fast`, a network's figures are estimates.
        """
        strings = as_strings(texts, self._run.max_text_chars)
        if per_token or self._scorer is None:
            return self._plain_scores(strings, per_token, spelling, fluency, fast) if strings else []
        if len(strings) <= _TEXTS_TOGETHER:
            return self._compiled_scores(strings, spelling, fluency)
        blocks = [strings[first : first + _TEXTS_TOGETHER] for first in range(0, len(strings), _TEXTS_TOGETHER)]
        scored = in_parallel(lambda some: self._compiled_scores(some, spelling, fluency), blocks)
        return list(chain.from_iterable(scored))

    def next_words(
        self, prefix: str, top_k: int | None = 10, complete: bool = False, unknown: bool = True
    ) -> list[tuple[str, float]]:
        """The likeliest next tokens and their probabilities; all with `top_k=None`. A line's end is "\\n".

        With `complete`, a prefix that stops inside a word gets whole words that start so. Whatever that or
        `unknown=False` rules out, the others share its probability.
        """
        if top_k is not None and top_k < 1:
            raise TextnnError(f"top_k is {top_k}. Give a number from 1, or None for all.")
        model, ids = self._model, self._encode(prefix)
        begun = self._begun(prefix) if complete else ""
        if begun and not self._reads_words:
            return self._spelt_out(ids, begun)[:top_k]
        log_probs = Prefixes.of(model, ids[:-1] if begun else ids).log_probs[0]
        allowed = np.arange(0 if unknown else LINE_END, len(log_probs))
        if begun:
            allowed = RESERVED + np.flatnonzero([word.startswith(begun) for word in model.vocabulary.words])
        probabilities = np.exp(log_probs[allowed] - np.logaddexp.reduce(log_probs[allowed]))
        ranked = np.argsort(-probabilities, kind="stable")[:top_k]
        words = map(model.vocabulary.spell, allowed[ranked].tolist())
        return list(zip(words, probabilities[ranked].tolist(), strict=True))

    def sample(
        self,
        prompt: str = "",
        n: int = 1,
        *,
        lines: int = 1,
        max_tokens: int = 200,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
    ) -> list[str]:
        """`n` texts that start with the prompt. Each ends after `lines` lines or `max_tokens` tokens."""
        if n < 1 or (seed or 0) < 0:
            raise TextnnError(f"n is {n} and the seed is {seed}. Give n from 1, and a seed from 0.")
        sampling = Sampling(lines, max_tokens, temperature, top_k, top_p)
        return [self._write(prompt, ids) for ids in sampling.continuations(self._model, self._encode(prompt), n, seed)]

    @cached_property
    def _scorer(self) -> object:
        """Goes from texts to their scores in one call, for a lone n-gram model of words."""
        model, (first, *others) = self._model, self._model.models
        if others or not (native.kernels and isinstance(first, BackoffModel) and self._reads_words):
            return None
        words, unigrams = model.vocabulary.words, model.unigrams
        return native.kernels.backoff_scorer(
            first.orders(), model.tokenizer.handle, words, model.spelling, unigrams, _UNKNOWN_FLUENCY
        )

    @property
    def _reads_words(self) -> bool:
        return self._model.tokenizer.config.type in ("word", "whitespace", "kenlm")

    def _compiled_scores(self, strings: list[str], spelling: bool, fluency: bool) -> list[Score]:
        *columns, fluencies = native.kernels.backoff_scores(self._scorer, strings, bool(spelling))
        scores = list(map(Score, *columns))
        if fluency:
            for score, value in zip(scores, fluencies, strict=True):
                score.fluency = value
        return scores

    def _plain_scores(
        self, strings: list[str], per_token: bool, spelling: bool, fluency: bool, fast: bool
    ) -> list[Score]:
        every = (text.replace("\r", "\n").split("\n") for text in strings)
        has_words = self._model.tokenizer.split if self._model.tokenizer.config.type == "kenlm" else str.strip
        split = [list(filter(has_words, lines)) or lines[:1] for lines in every]  # an empty text is one line
        lines, firsts = list(chain.from_iterable(split)), offsets_of(np.fromiter(map(len, split), np.int64))[:-1]
        sizes = Ragged(firsts, offsets_of(1 + np.fromiter(map(len, lines), np.int64)))
        found: list[TokenScore] | None = [] if per_token else None
        blocks = [self._line_sums(lines[some], spelling, fast, found) for some in sizes.blocks(_CHARACTERS_TOGETHER)]
        log_probs, tokens, unknown, gains = np.add.reduceat(np.hstack(blocks), firsts, axis=1)
        columns = log_probs, tokens.astype(int), unknown.astype(int), perplexity(-log_probs / tokens)
        scores, each = list(map(Score, *(column.tolist() for column in columns))), iter(found or ())
        for score, gain in zip(scores, gains.tolist(), strict=True):
            if fluency:
                score.fluency = gain / score.tokens
            if per_token:
                score.per_token = list(islice(each, score.tokens))
        return scores

    def _line_sums(self, lines: list[str], spelling: bool, fast: bool, found: list[TokenScore] | None) -> Array:
        """(4, lines): log-probabilities, tokens, unknown words, and fluencies times tokens. Tokens go to `found`."""
        model, tokens = self._model, self._model.tokenizer(lines)
        words, places = [*tokens.lexicon, "\n"], with_line_ends(tokens.texts, len(tokens.lexicon))
        ids = places.renumber(np.append(model.vocabulary.ids(tokens.lexicon), np.int32(LINE_END)))
        log_probs, unknown = model.log_probs(ids, fast), ids.ids == UNKNOWN
        gains = ids.sums(np.where(unknown, _UNKNOWN_FLUENCY, log_probs - model.unigrams[ids.ids]))
        if spelling:
            log_probs += np.append(model.spelling.of_unknown(tokens.lexicon), 0)[places.ids]
        if found is not None:
            found += map(TokenScore, map(words.__getitem__, places.ids.tolist()), log_probs.tolist(), unknown.tolist())
        return np.array([ids.sums(log_probs), ids.lengths, ids.sums(unknown.astype(np.int64)), gains])

    def _encode(self, text: str) -> list[int]:
        lines = one_string(text, self._run.max_text_chars).replace("\r\n", "\n").split("\n")
        ids = self._model.vocabulary.encode(self._model.tokenizer(lines))
        return np.insert(ids.ids, ids.offsets[1:-1], LINE_END).tolist()

    def _begun(self, prefix: str) -> str:
        """The word that the prefix stops in, if it does."""
        if not prefix[-1:].strip():
            return ""
        chunk, tokenizer = prefix.rsplit(maxsplit=1)[-1], self._model.tokenizer
        if tokenizer.config.type in ("whitespace", "kenlm"):
            return tokenizer.split(chunk)[-1]
        word = Tokenizer(replace(tokenizer.config, type="word")).split(chunk)[-1]
        return word if _is_wordlike(word[0]) else ""

    def _spelt_out(self, ids: list[int], begun: str) -> list[tuple[str, float]]:
        """The words that a model of characters or pieces makes of a begun one, the likeliest first."""
        vocabulary, join = self._model.vocabulary, self._model.tokenizer.join
        inside = np.array([False] * RESERVED + [_is_wordlike(join(["a", token])[1:2]) for token in vocabulary.words])
        words: defaultdict[str, float] = defaultdict(float)
        for ending, probability in word_endings(self._model, ids, inside):
            words[begun + join(["a", *map(vocabulary.spell, ending)])[1:]] += probability
        return sorted(words.items(), key=lambda pair: -pair[1])

    def _write(self, prompt: str, ids: list[int]) -> str:
        """The prompt as it was typed, then the tokens, spaced as they would be after the prompt's own."""
        assert UNKNOWN not in ids
        tokenizer = self._model.tokenizer
        opening = tokenizer.split(prompt.rpartition("\n")[2])
        lines = [[*opening]]
        for token in ids:
            if token == LINE_END:
                lines.append([])
            else:
                lines[-1].append(self._model.vocabulary.spell(token))
        first, *rest = map(tokenizer.join, lines)
        added = first[len(tokenizer.join(opening)) :]
        spaced = prompt.rstrip(" ") if tokenizer.config.type != "character" and opening else prompt
        return "\n".join([spaced + added, *rest])


def _is_wordlike(character: str) -> bool:
    return character.isalnum() or character == "_"
