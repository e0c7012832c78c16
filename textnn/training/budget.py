"""`train.max_mb`: cutting a run's tables, before it is trained, until its files will fit."""

import json
import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

import textnn
from textnn.config.checking import check
from textnn.config.classifiers import FastTextConfig, NaiveBayesConfig
from textnn.config.loading import Settings, overridden
from textnn.config.models import CountedConfig, embedding_of
from textnn.config.schema import Config, Part
from textnn.corpus.encoded import Corpus
from textnn.corpus.features import BLOCK_IDS, BLOCK_ROWS
from textnn.corpus.targets import across_heads, targets_of
from textnn.models.build import build
from textnn.models.language.network import NetworkLM
from textnn.models.table import tables_of
from textnn.models.transformer import Encoder
from textnn.runs.folder import CONFIG, METRICS, RunFolder
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.fasttext import Dictionary
from textnn.runtime.features import Bag, Featurizer
from textnn.runtime.files import MOST_FINGERPRINTS
from textnn.runtime.heads import logit_count
from textnn.runtime.manifest import pack, run_files
from textnn.runtime.ngrams import NgramIndex
from textnn.runtime.ragged import Array
from textnn.runtime.run import FittedPart, Run
from textnn.runtime.vocabulary import Vocabulary
from textnn.training.job import Job

FEWEST_ROWS = 100
"""Of a table. With fewer words or n-grams, a model is no use."""
NORMALISER_WIDTH, LEAST_NORMALISED_WORDS = 128, 1000
"""Of a language model's normaliser. A smaller softmax costs about what that does."""
_BYTES_PER_PART = 3000
_FINGERPRINTS_SHARE, _EXAMPLES_SHARE = 0.01, 0.02  # of the budget
_PROBE_BYTES = 4 * 3 * 1024  # for each logit, on three layers of a large encoder
_LEAST_STEP = 2.0**-24  # that float16 holds
_ALLOWANCE = 1.04  # for those shares of a greater budget
_EXAMPLES = ("mistakes", "confusions", "surprising")
_BYTES_PER_ARRAY, _BYTES_PER_EPOCH, _BYTES_PER_HEAD, _BYTES_PER_LABEL = 120, 400, 8000, 300


def most_fingerprints(config: Config) -> int:
    """How many of the training texts' fingerprints the run keeps."""
    return math.ceil(min(MOST_FINGERPRINTS, (config.train.max_mb or math.inf) * 1e6 * _FINGERPRINTS_SHARE / 8))


def within_budget(
    job: Job, featurizers: Sequence[Featurizer], corpus: Corpus, encoders: dict[int, Encoder]
) -> Config | None:
    """If the job's config is too big, one with 8-bit weights and one limit on the rows of every table."""
    config, budget = job.config, job.config.train.max_mb
    if budget is None or (config.is_language and not all(part.is_stepped for part in config.parts)):
        return None  # a counted language model's size is known only once it is counted
    size = _Size(job, featurizers, corpus, encoders)
    if size.megabytes(config.train.table_storage) <= budget:
        return None
    limits = range(FEWEST_ROWS, max(FEWEST_ROWS, *size.tables.values(), 0) + 1)
    fitting = bisect_right(limits, budget, key=lambda rows: size.megabytes("int8", rows))
    if not fitting:
        raise _too_small(budget, size.megabytes("int8", FEWEST_ROWS))
    rows = limits[fitting - 1]
    changes: Settings = {key: 0 if "extra_words" in key else rows for key, now in size.tables.items() if now > rows}
    cuts = [f"at most {rows:,} words or n-grams in a table"] if changes else []
    if not all(isinstance(part.model, CountedConfig) for part in config.parts):
        changes["train.table_storage"] = "int8"
        cuts.append("8-bit weights")
    progress.note(f"To fit in {budget:g} MB: {', and '.join(cuts)}")
    return check(Config, overridden(config.model_dump(mode="json"), changes), "the config")


def _too_small(budget: float, needed: float) -> TextnnError:
    return TextnnError(
        f"this model does not fit in {budget:g} MB. The least that it can meet is --max-mb "
        f"{math.ceil(needed * _ALLOWANCE * 100) / 100:g}. Give that or more, or choose a smaller model."
    )


def in_8_bits(part: FittedPart) -> FittedPart:
    """Its matrices rounded to 255 levels in each column, so that what is scored is what is saved."""
    if part.type == "transformer":
        return part
    arrays, steps = dict(part.arrays), {}
    for name, matrix in part.arrays.items():
        if matrix.ndim == 2 and matrix.dtype.kind == "f" and np.isfinite(matrix).all():
            largest = np.abs(matrix).max(axis=0, initial=0).astype(np.float32)
            steps[name] = (largest / 127).clip(min=_LEAST_STEP).astype(matrix.dtype)
            levels = np.rint(matrix / steps[name].astype(np.float32)).clip(-127, 127).astype(np.int8)
            arrays[name] = levels * steps[name]
    return replace(part, arrays=arrays, steps=steps)


def evaluation_text(record: dict[str, Any], run: Run, config: Config, folder: RunFolder) -> str:
    """The last file to be settled. It gives up its lists of examples if the run would not fit with them."""
    text, budget = json.dumps(record, ensure_ascii=False), config.train.max_mb
    if budget is None:
        return text
    others = sum(map(len, run_files(run, textnn.__version__).values()))
    others += sum((folder / name).stat().st_size for name in (CONFIG, METRICS))
    if others + len(text.encode()) > budget * 1e6:
        emptied = json.loads(text, object_hook=lambda own: own | {key: [] for key in _EXAMPLES if key in own})
        text = json.dumps(emptied, ensure_ascii=False)
        if (needed := others + len(text.encode())) > budget * 1e6:
            raise _too_small(budget, needed / 1e6)
        progress.note("There is no room for the evaluation's lists of mistakes, so the report will lack them")
    return text


@dataclass(frozen=True)
class _Size:
    """An upper bound on the size of the run's files."""

    job: Job
    featurizers: Sequence[Featurizer]
    corpus: Corpus
    encoders: dict[int, Encoder]

    @cached_property
    def tables(self) -> dict[str, int]:
        """The keys that limit a table, and its rows now. What an earlier run or a tokenizer brings must all stay."""
        config, tables = self.job.config, dict[str, int]()
        for part, features in zip(config.parts, self.featurizers, strict=True) if not self.job.earlier else ():
            model, words = f"{part.prefix}model", len(features.vocabulary.words)
            if isinstance(part.model, FastTextConfig):
                tables |= {f"{model}.bucket": part.model.bucket, f"{model}.max_words": part.model.max_words}
                continue
            tables |= {f"{model}.features.{place}.max_size": len(bag.index) for place, bag in enumerate(features.bags)}
            if features.subwords is not None:
                tables[f"{model}.embedding.max_subwords"] = len(features.subwords)
            if not features.tokenizer.pieces:
                tables["tokenizer.max_size" if config.is_language else f"{part.prefix}tokenizer.max_size"] = words
                if (embedding := embedding_of(part.model)) and embedding.extra_words:
                    tables[f"{model}.embedding.extra_words"] = words
        return tables

    def megabytes(self, storage: str, rows: int | None = None) -> float:
        rows = None if self.job.earlier else rows
        featurizers = [_cut(features, rows) for features in self.featurizers]
        vocabularies, arrays = pack(featurizers)
        total = self._records + _json_bytes(vocabularies) + sum(a.nbytes + _BYTES_PER_ARRAY for a in arrays.values())
        for number, (part, features) in enumerate(zip(self.job.config.parts, featurizers, strict=True)):
            if number in self.encoders:
                total += sum(array.nbytes for array in self.encoders[number].arrays().values())
                total += _PROBE_BYTES * logit_count(self.job.heads)
            else:
                total += _weight_bytes(part, features, logit_count(self.job.heads), storage)
            total += sum(4 * len(counts[:rows]) + 8 * counts[:rows].sum() for counts in self._label_counts[number])
        return total / 1e6

    @cached_property
    def _records(self) -> int:
        """The config, the manifest, the log, the evaluation's figures and the fingerprints."""
        config, splits, heads = self.job.config, self.job.splits, max(1, len(self.job.heads))
        labels = [label for head in self.job.heads for label in head.labels]
        by_label = (_json_bytes(labels) + _BYTES_PER_LABEL * len(labels)) * min(2, heads)
        evaluations = (bool(splits.valid) + bool(splits.test)) * (_BYTES_PER_HEAD * heads + by_label)
        described = _BYTES_PER_PART * (1 + len(config.parts)) + _json_bytes([labels, self.corpus.alphabet()])
        shares = 8 * most_fingerprints(config) + int(_EXAMPLES_SHARE * 1e6 * (config.train.max_mb or 0))
        return described + evaluations + _BYTES_PER_EPOCH * self.job.budgeted_epochs + shares

    @cached_property
    def _label_counts(self) -> list[list[Array]]:
        """For each bag of naive Bayes, how many labels each n-gram has a count for, the greatest first."""
        return [
            [self._labels_of(features, bag.index) for bag in features.bags if isinstance(part.model, NaiveBayesConfig)]
            for part, features in zip(self.job.config.parts, self.featurizers, strict=True)
        ]

    def _labels_of(self, features: Featurizer, index: NgramIndex) -> Array:
        heads, counts = self.job.heads, self.corpus.ngram_counts(features.tokenizer, index)
        targets = targets_of(self.corpus.rows, heads)
        table: Any = sum(
            across_heads(targets, heads, rows).matrix(logit_count(heads)).T @ counts.take(rows).matrix(len(index))
            for rows in counts.blocks(BLOCK_IDS, BLOCK_ROWS)
        )
        return -np.sort(-np.diff(table.tocsc().indptr))


def first_ngrams(bag: Bag, count: int | None) -> Bag:
    if isinstance(bag.index, Dictionary):
        return replace(bag, index=bag.index.cut(count))
    importance = None if bag.importance is None else bag.importance[:count]
    return replace(bag, index=replace(bag.index, keys=bag.index.keys[:count]), importance=importance)


def _cut(features: Featurizer, rows: int | None) -> Featurizer:
    """Of the size that it will have with that limit, though not with the same n-grams."""
    vocabulary = features.vocabulary if features.tokenizer.pieces else Vocabulary(features.vocabulary.words[:rows])
    bags = tuple(first_ngrams(bag, rows) for bag in features.bags)
    subwords = None if features.subwords is None else replace(features.subwords, keys=features.subwords.keys[:rows])
    return replace(features, vocabulary=vocabulary, bags=bags, subwords=subwords)


def _weight_bytes(part: Part, features: Featurizer, outputs: int, storage: str) -> int:
    with torch.device("meta"):
        model = build(part.model, features, outputs)
    total = 8 * outputs
    if isinstance(model, NetworkLM):  # the words' frequencies, the cache's centre and the normaliser
        words, width = len(features.vocabulary), model.output_table.weight.shape[1]
        units = NORMALISER_WIDTH if words >= LEAST_NORMALISED_WORDS else 0
        total += 4 * (words + (units + 1) * (width + 2)) + 10 * _BYTES_PER_ARRAY
    for name, weight in model.state_dict().items():
        if storage == "int8" and weight.dim() == 2:
            total += weight.numel() + 4 * weight.shape[1] + 2 * _BYTES_PER_ARRAY
        else:
            total += weight.numel() * (2 if storage == "float16" and name in tables_of(model) else 4) + _BYTES_PER_ARRAY
    return total


def _json_bytes(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode())
