"""Training through the kernels against training through torch's own operations."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from textnn.config.layers import EmbeddingConfig
from textnn.config.training import TrainConfig
from textnn.ops.bags import bag_sum
from textnn.ops.convolution import max_over_time
from textnn.ops.devices import Workspace
from textnn.ops.table import Table, Tape
from textnn.runtime import native
from textnn.runtime.ragged import Ragged
from textnn.trainer.loop import update
from textnn.trainer.optimizer import Optimizer

pytestmark = pytest.mark.skipif(native.kernels is None, reason="installed without a compiler")

DRAW = np.random.default_rng(0)
# Enough to be shared among threads, with empty texts and texts shorter than a filter.
TEXTS = Ragged.of([DRAW.integers(900, size=length).tolist() for length in [0, 1, 2, *range(40, 100), 0]])
BAGS = TEXTS.weighted(DRAW.normal(size=len(TEXTS.ids)))


def both_ways(compute):
    """What it gives on the kernels, which must be the same bits on one thread and on two, and without them."""
    found = []
    with pytest.MonkeyPatch.context() as patch:
        for threads, kernels in ((2, native.kernels), (1, native.kernels), (1, None)):
            patch.setattr(native, "kernels", kernels)
            torch.set_num_threads(threads)
            torch.manual_seed(0)
            found.append(compute())
    assert_close(found[0], found[1], atol=0, rtol=0)
    return found[1:]


def with_gradients(y, *inputs):
    return [y, *torch.autograd.grad(y, inputs, torch.randn_like(y).relu())]


@pytest.mark.parametrize("width", [1, 16, 101])
@pytest.mark.parametrize("bags", [TEXTS, BAGS, Ragged.of([[], []])], ids=["plain", "weighted", "empty"])
def test_bags(width, bags):
    def compute():
        rows = torch.randn(900, width, requires_grad=True)
        return with_gradients(bag_sum(rows, bags), rows)

    assert_close(*both_ways(compute), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("texts", [TEXTS, Ragged.of([[], []]), Ragged.of([[3, 3, 3, 3]])], ids=["many", "empty", "tie"])
def test_convolution(texts):
    def compute():  # whole numbers, so that no rounding decides which window wins
        rows, weight = (torch.randint(-9, 9, shape).float().requires_grad_() for shape in ((900, 7), (8, 21, 7)))
        return with_gradients(max_over_time(rows, weight, texts, [1, 5, 2], Workspace()), rows, weight)

    assert_close(*both_ways(compute), atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("decay", [0, 0.1])
@pytest.mark.parametrize("rule", ["adam", "adamw", "adagrad", "rowwise"])
def test_updates_of_rows(rule, decay):
    keys = {"type": "adagrad", "rowwise": True} if rule == "rowwise" else {"type": rule}
    config = TrainConfig(optimizer=keys | {"lr": 0.01, "weight_decay": decay, "eps": 1e-3}, l2=decay)

    def compute():
        model = torch.nn.ModuleList([Table(900, EmbeddingConfig(dim=125))])
        optimizer = Optimizer(model, config, [])
        for step in range(4):
            tape = Tape(optimizer.sparse)
            (model[0].sums(BAGS.take(np.arange(step, 64, 2)), tape) * torch.arange(125)).sum().backward()
            update(optimizer, tape, 1.0, step)
        return model.state_dict(), optimizer.state_dict()

    assert_close(*both_ways(compute), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("texts", [TEXTS, BAGS], ids=["plain", "weighted"])
def test_taking_rows_and_keeping_ids(texts):
    def compute():
        some = texts.take(np.array([63, 5, 5, 0, 2]))
        kept = some.keep(some.ids % 3 > 0)
        return [array for found in (some, kept) for array in (found.ids, found.offsets, found.weights)]

    assert_close(*both_ways(compute), atol=0, rtol=0)


def floats(*shape):
    return np.ones(shape, np.float32)


IDS, OFFSETS, WEIGHTS = np.array([0, 2, 1], np.int32), np.array([0, 1, 3]), floats(3)
STARTS = np.zeros((2, 4), np.int32)
CALLS = {  # sound arguments, with tables of three rows
    "take_rows": [IDS, OFFSETS, WEIGHTS, np.array([1, 0])],
    "keep": [IDS, OFFSETS, WEIGHTS, IDS > 0],
    "sum_bags": [floats(3, 4), IDS, OFFSETS, WEIGHTS, floats(2, 4)],
    "spread_bags": [floats(2, 4), IDS, OFFSETS, WEIGHTS, floats(3, 4)],
    "max_windows": [floats(3, 6), IDS, OFFSETS, [1, 2], floats(2, 4), STARTS],
    "winning_words": [floats(2, 4), STARTS, IDS, OFFSETS, [1, 2]],
    "adagrad": [floats(3, 4), IDS, floats(3, 4), floats(3, 4), False, 0.1, 0, 1e-8],
    "adam": [floats(3, 4), IDS, floats(3, 4), floats(3, 4), floats(3, 4), 0.1, 0, 1, 0.9, 0.9, 1e-8, 1],
}
ONLY_COPY_IDS = ("take_rows", "keep", "winning_words")


def wrong_values(name, value):
    if value is OFFSETS:
        return [np.array(offsets) for offsets in ([0, 1, 9], [-1, 1, 3], [0, 4, 3], [0])]
    if value is IDS:
        return [IDS[1:], *(np.array([0, wild, 1], np.int32) for wild in (3, -1) if name not in ONLY_COPY_IDS)]
    if isinstance(value, list):
        return [[], [-1, 4], [0, 3]]
    if isinstance(value, np.ndarray):
        return [value + 1, value - 1] if value.dtype == np.int64 else [value[1:]]
    return []


@pytest.mark.parametrize("name", CALLS)
def test_a_wild_id_offset_width_or_shape_is_refused(name):
    kernel, sound = getattr(native.kernels, name), CALLS[name]
    kernel(*sound)
    for place, value in enumerate(sound):
        for wrong in wrong_values(name, value):
            with pytest.raises(ValueError):
                kernel(*sound[:place], wrong, *sound[place + 1 :])
