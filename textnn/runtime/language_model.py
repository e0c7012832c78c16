"""A trained language model: scoring, predicting and sampling text."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import starmap
from typing import Any

import numpy as np

from .errors import TextnnError
from .inputs import as_strings, one_string
from .mixture import Mixture
from .ragged import Array, Ragged, offsets_of
from .run import Run
from .sampling import Sampling
from .vocabulary import LINE_END, UNKNOWN


def perplexity(loss: float | Array) -> Array:
    return np.exp(np.minimum(loss, 700))  # stays a finite number, which JSON can hold


@dataclass
class Score:
    log_prob: float
    """The natural logarithm of the text's probability, with the spelling of its unknown words."""
    tokens: int
    """Line ends count."""
    oov: int
    """How many of the tokens are unknown words."""
    perplexity: float


class LanguageModel:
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

    def score(self, texts: str | Iterable[str]) -> list[Score]:
        """One score for each text. Every line starts with an empty context, and a text is the sum of its lines."""
        strings = as_strings(texts, self._run.max_text_chars)
        if not strings:
            return []
        every = [text.replace("\r", "\n").split("\n") for text in strings]
        split = [[line for line in lines if line.strip()] or lines[:1] for lines in every]  # an empty text is one line
        offsets = offsets_of(np.array([len(lines) for lines in split]))
        lines = Ragged(np.arange(offsets[-1]), offsets)
        found = self._model.score_lines([line for own in split for line in own], running=False)
        log_probs = lines.sums(found.log_probs + found.spelling)
        tokens = lines.sums(found.tokens)
        columns = log_probs, tokens, lines.sums(found.unknown), perplexity(-log_probs / tokens)
        return list(starmap(Score, zip(*(column.tolist() for column in columns), strict=True)))

    def next_words(self, prefix: str, top_k: int | None = 10) -> list[tuple[str, float]]:
        """The likeliest next tokens and their probabilities; all with `top_k=None`. A line's end is "\\n"."""
        if top_k is not None and top_k < 1:
            raise TextnnError(f"top_k is {top_k}. Give a number from 1, or None for all.")
        probabilities = np.exp(self._model.next_log_probs(Ragged.of([self._encode(prefix)]))[0])
        ranked = np.argsort(-probabilities, kind="stable")[:top_k].tolist()
        return [(self._model.vocabulary.spell(token), float(probabilities[token])) for token in ranked]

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

    def _encode(self, text: str) -> list[int]:
        lines = one_string(text, self._run.max_text_chars).replace("\r\n", "\n").split("\n")
        ids = self._model.vocabulary.encode(self._model.tokenizer(lines))
        return np.insert(ids.ids, ids.offsets[1:-1], LINE_END).tolist()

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
