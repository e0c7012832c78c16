"""The figures of a language model."""

import math
from dataclasses import dataclass

import numpy as np

from textnn.metrics.estimates import Estimate
from textnn.metrics.outcomes import Figures
from textnn.runtime.language_model import perplexity
from textnn.runtime.mixture import Mixture
from textnn.runtime.ragged import Array

LINES, TOKENS, UNKNOWN, CHARACTERS, LOG_PROB, LOG_PROB_ALONE, SPELLING = range(7)


def line_counts(model: Mixture, lines: list[str]) -> Array:
    """(counts, lines), in the order above."""
    scores = model.score_lines(lines, running=model.across_lines)
    alone = model.score_lines(lines, running=False) if model.across_lines else scores
    counts = np.ones(len(lines)), scores.tokens, scores.unknown, [len(line) + 1 for line in lines]
    return np.array([*counts, scores.log_probs, alone.log_probs, scores.spelling])


def perplexities(vocabulary: int, totals: Array) -> Figures:
    lines, tokens, unknown, characters, log_prob, line_log_prob, spelling = totals.tolist()
    return {
        "rows": int(lines),
        "tokens": int(tokens),
        "vocabulary": vocabulary,
        "perplexity": float(perplexity(-log_prob / tokens)),
        "oov_rate": unknown / tokens,
        "loss": -log_prob / tokens,
        "line_perplexity": float(perplexity(-line_log_prob / tokens)),
        "bits_per_character": float(-(log_prob + spelling) / np.log(2) / characters),
    }


@dataclass(frozen=True)
class LineOutcomes:
    """A language model's results, line by line."""

    vocabulary: int
    rows: Array
    counts: Array

    def take(self, places: Array) -> "LineOutcomes":
        return LineOutcomes(self.vocabulary, self.rows[places], self.counts[:, places])

    def headline(self) -> Figures:
        loss = Estimate.of_ratio("loss", self.rows, -self.counts[LOG_PROB], self.counts[TOKENS])
        interval = [float(perplexity(end)) for end in loss.interval()]
        return perplexities(self.vocabulary, self.counts.sum(axis=1)) | {"perplexity_interval": interval}

    def estimate(self) -> Estimate:
        """Unlike perplexity, it compares across vocabularies."""
        bits = -(self.counts[LOG_PROB] + self.counts[SPELLING]) / math.log(2)
        return Estimate.of_ratio("bits_per_character", self.rows, bits, self.counts[CHARACTERS], False)

    def label_scores(self) -> dict[str, tuple[float, int]]:
        return {}
