"""Training through the kernels against training through torch's own operations."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from textnn.config.layers import EmbeddingConfig
from textnn.config.training import TrainConfig
from textnn.models.ops.bags import bag_sum
from textnn.models.ops.convolution import max_over_time
from textnn.models.ops.devices import Workspace
from textnn.models.table import Table, Tape
from textnn.runtime import native
from textnn.runtime.ragged import Ragged
from textnn.training.optimizer import Optimizer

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
            optimizer.step(tape, 1.0, step)
        return model.state_dict(), optimizer.state_dict()

    assert_close(*both_ways(compute), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("texts", [TEXTS, BAGS], ids=["plain", "weighted"])
def test_taking_rows_and_keeping_ids(texts):
    def compute():
        some = texts.take(np.array([63, 5, 5, 0, 2]))
        kept = some.keep(some.ids % 3 > 0)
        return [array for found in (some, kept) for array in (found.ids, found.offsets, found.weights)]

    assert_close(*both_ways(compute), atol=0, rtol=0)
