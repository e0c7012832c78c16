"""A run's size before it is trained: in memory, and on disk for `train.max_mb`."""

import json
import math
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import psutil

from textnn.config.schema import Config, Part
from textnn.models import family_of
from textnn.models.family import BYTES_PER_ARRAY
from textnn.pipeline import familiarity
from textnn.pipeline.nesting import paths_of
from textnn.runtime.errors import TextnnError
from textnn.runtime.features import Featurizer
from textnn.runtime.manifest import pack
from textnn.runtime.run import FittedPart, Run
from textnn.runtime.vocabulary import Vocabulary
from textnn.trainer.context import Context

FINGERPRINTS_SHARE, HELD_OUT_SHARE = 0.01, 0.02
"""Of the budget."""
_BYTES_PER_PART, _BYTES_PER_EPOCH, _BYTES_PER_HEAD, _BYTES_PER_LABEL = 3000, 400, 8000, 300
_BYTES_PER_OFFSET = 22  # and per share of the training rows
_BYTES_PER_PARAMETER = 16  # in training: the weight, its gradient or best copy, and two numbers of the optimiser's
_LEAST_STEP = 2.0**-24  # that float16 holds


@dataclass(frozen=True)
class Counts:
    """What `fit_to_budget` is told of the counted data."""

    context: Context

    @property
    def widths(self) -> dict[str, int]:
        parts = zip(self.context.config.parts, self.context.data, strict=True)
        return {f"{part.prefix}model.embedding.dim": own.vectors.table.shape[1] for part, own in parts if own.vectors}

    @cached_property
    def limits(self) -> dict[str, int]:
        """All that a parent run brings must stay."""
        if self.context.parent:
            return {}
        limits = {}
        for part, data in zip(self.context.config.parts, self.context.data, strict=True):
            for key, rows in family_of(part.model.type).limits(part, data.featurizer).items():
                is_shared = part.model.is_language and key.startswith("tokenizer")
                limits[key if is_shared else part.prefix + key] = rows
        return limits

    def megabytes(self, config: Config, storage: str, rows: int | None = None) -> float:
        context = self.context
        data = [own if context.parent else replace(own, featurizer=_cut(own.featurizer, rows)) for own in context.data]
        vocabularies, arrays = pack([own.featurizer for own in data])
        total = self._records + _json_bytes(vocabularies) + sum(a.nbytes + BYTES_PER_ARRAY for a in arrays.values())
        for part, own in zip(config.parts, data, strict=True):
            family = family_of(part.model.type)
            total += family.size(part, own, context).stored_bytes(storage) + family.other_bytes(part, own, context)
        return total / 1e6

    @cached_property
    def _records(self) -> int:
        """The config, the manifest, the log, the held-out rows' results and the fingerprints."""
        config, splits, heads = self.context.config, self.context.splits, max(1, len(self.context.heads))
        labels = [label for head in self.context.heads for label in head.labels]
        by_label = (_json_bytes(labels) + _BYTES_PER_LABEL * len(labels)) * min(2, heads)
        sides = bool(splits.valid) + 2 * bool(splits.test)  # test rows may have figures for the unseen ones too
        alphabet = self.context.data[0].corpus.alphabet()
        described = _BYTES_PER_PART * (1 + len(config.parts)) + _json_bytes([labels, alphabet])
        epochs = sum(part.train.epochs for part in config.parts if part.is_stepped) * (1 + config.train.refit)
        share = FINGERPRINTS_SHARE + HELD_OUT_SHARE + familiarity.BUDGET_SHARE * bool(labels)
        shares = int(share * 1e6 * (config.train.max_mb or 0))
        described += sum(array.nbytes for array in paths_of(self.context).values()) + _BYTES_PER_OFFSET * len(labels)
        return described + sides * (_BYTES_PER_HEAD * heads + by_label) + _BYTES_PER_EPOCH * epochs + shares


def with_fewer_fingerprints(run: Run, max_mb: float) -> Run:
    most = min(run.most_fingerprints, math.ceil(max_mb * 1e6 * FINGERPRINTS_SHARE / 8))
    kept = run.trained_on[:most]
    return replace(run, trained_on=kept, taught_on=np.intersect1d(run.taught_on, kept), most_fingerprints=most)


def in_8_bits(part: FittedPart) -> FittedPart:
    """Its matrices rounded to 255 levels in each column, so that what is scored is what is saved."""
    arrays, steps = dict(part.arrays), {}
    for name, matrix in part.arrays.items():
        if matrix.ndim == 2 and matrix.dtype.kind == "f" and np.isfinite(matrix).all():
            largest = np.abs(matrix).max(axis=0, initial=0).astype(np.float32)
            steps[name] = (largest / 127).clip(min=_LEAST_STEP).astype(matrix.dtype)
            levels = np.rint(matrix / steps[name].astype(np.float32)).clip(-127, 127).astype(np.int8)
            arrays[name] = levels * steps[name]
    return replace(part, arrays=arrays, steps=steps)


def check_memory(part: Part, context: Context) -> None:
    """Refuse a model that can't fit, before any of it is allocated."""
    try:
        shapes = family_of(part.model.type).size(part, context.data[part.number], context).shapes
    except (RuntimeError, TypeError, OverflowError):  # a size that not even a 64-bit number holds
        shapes = {"model": (2**63,)}
    sizes = {name: math.prod(shape) for name, shape in shapes.items()}
    needed = _BYTES_PER_PARAMETER * sum(sizes.values()) / 1e9
    limit = part.train.max_memory_gb or _memory() / 1e9
    if needed > limit:
        raise TextnnError(
            f"the model has {sum(sizes.values()):,} parameters, most in {max(sizes, key=sizes.__getitem__)}, and "
            f"needs about {needed:,.1f} GB, over the limit of {limit:,.1f} GB (train.max_memory_gb). "
            f"Lower the sizes under {part.prefix}model, or tokenizer.max_size."
        )


def _cut(features: Featurizer, rows: int | None) -> Featurizer:
    """Of the size that it will have with that limit, though not with the same n-grams."""
    vocabulary = features.vocabulary if features.tokenizer.pieces else Vocabulary(features.vocabulary.words[:rows])
    subwords = None if features.subwords is None else features.subwords.cut(rows)
    bags, roles = tuple(bag.cut(rows) for bag in features.bags), tuple(role.cut(rows) for role in features.roles)
    return replace(features, vocabulary=vocabulary, bags=bags, subwords=subwords, roles=roles)


def _json_bytes(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode())


def _memory(root: Path = Path("/")) -> int:
    """The least of the machine's memory, the process's limit, and those of its container and the groups above it."""
    limits = [psutil.virtual_memory().total]
    if sys.platform == "linux":
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
        for folder in _control_groups(root):
            for path in (folder / "memory.max", folder / "memory.limit_in_bytes"):
                with suppress(OSError, ValueError):  # no such version of control groups, or no limit
                    limits.append(int(path.read_text()))
    return min(limit for limit in limits if limit > 0)


def _control_groups(root: Path) -> Iterator[Path]:
    with suppress(OSError):
        for controller, name in re.findall(r"(?m)^\d+:(memory|):/(.*)", (root / "proc/self/cgroup").read_text()):
            yield from (root / "sys/fs/cgroup" / controller / group for group in (Path(name), *Path(name).parents))
