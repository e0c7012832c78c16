"""Whether a part will fit in the memory of the machine, or of its container."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from textnn.config.language_models import ClassLmConfig
from textnn.config.schema import Part
from textnn.models.build import build
from textnn.runtime.errors import TextnnError
from textnn.runtime.features import Featurizer

_BYTES_PER_PARAMETER = 16  # the weight, its gradient or best copy, and two numbers of the optimiser's
_BYTES_PER_TOKEN = 16  # the least that counting n-grams takes


def check_memory(part: Part, featurizer: Featurizer, labels: int, tokens: int) -> None:
    """Refuse a model that can't fit, before any of it is allocated."""
    try:
        with torch.device("meta"):
            sizes = {name: p.numel() for name, p in build(part.model, featurizer, labels).named_parameters()}
        if isinstance(part.model, ClassLmConfig):
            sizes = {"model.classes": 2 * len(featurizer.vocabulary) * part.model.classes}
    except (RuntimeError, TypeError, OverflowError):  # a size that not even a 64-bit number holds
        sizes = {"model": 2**63}
    needed = _BYTES_PER_PARAMETER * sum(sizes.values()) / 1e9
    limit = part.train.max_memory_gb or _memory() / 1e9
    if isinstance(part.model, ClassLmConfig) and _BYTES_PER_TOKEN * tokens > _memory():
        raise TextnnError(
            f"{part.model.type} counts in memory, and {tokens:,} tokens need over "
            f"{_BYTES_PER_TOKEN * tokens / 1e9:,.1f} GB, more than there is. Use less text, or kneser_ney."
        )
    if needed > limit:
        raise TextnnError(
            f"the model has {sum(sizes.values()):,} parameters, most in {max(sizes, key=sizes.__getitem__)}, and "
            f"needs about {needed:,.1f} GB, over the limit of {limit:,.1f} GB (train.max_memory_gb). "
            f"Lower the sizes under {part.prefix}model, or tokenizer.max_size."
        )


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
