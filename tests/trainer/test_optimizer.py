import copy
import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from textnn.config.layers import EmbeddingConfig
from textnn.config.training import TrainConfig
from textnn.corpus.targets import Targets
from textnn.objectives import objective_of
from textnn.ops.table import Table, Tape
from textnn.runtime.heads import OneLabel, SeveralLabels
from textnn.runtime.ragged import Ragged
from textnn.trainer import schedule as order
from textnn.trainer.loop import update
from textnn.trainer.optimizer import Optimizer
from textnn.trainer.schedule import rate_at

RULES = [
    ({"type": "sgd"}, lambda p: torch.optim.SGD(p, 0.1)),
    ({"type": "sgd", "momentum": 0.9}, lambda p: torch.optim.SGD(p, 0.1, momentum=0.9)),
    ({"type": "sgd", "momentum": 0.9, "nesterov": True}, lambda p: torch.optim.SGD(p, 0.1, 0.9, nesterov=True)),
    ({"type": "adagrad"}, lambda p: torch.optim.Adagrad(p, 0.1)),
    ({"type": "rmsprop"}, lambda p: torch.optim.RMSprop(p, 0.1)),
    ({"type": "adadelta"}, lambda p: torch.optim.Adadelta(p, 0.1, rho=0.95)),
    ({"type": "adam", "weight_decay": 0.1}, lambda p: torch.optim.Adam(p, 0.1, weight_decay=0.1)),
    ({"type": "adamw", "weight_decay": 0.1}, lambda p: torch.optim.AdamW(p, 0.1, weight_decay=0.1)),
]


@pytest.fixture
def model():
    torch.manual_seed(0)
    return torch.nn.ModuleList([Table(5, EmbeddingConfig(dim=3)), torch.nn.Linear(3, 2, bias=False)]).double()


def loss(model, bags, tape):
    return (model[1](model[0].sums(Ragged.of(bags), tape)) - 3).square().sum()


def step(model, optimizer, bags, number=0):
    tape = Tape(optimizer.sparse)
    loss(model, bags, tape).backward()
    update(optimizer, tape, 1.0, number)


@pytest.mark.parametrize("sparse", [True, False])
@pytest.mark.parametrize(("rule", "theirs"), RULES, ids=lambda value: str(value) if isinstance(value, dict) else "")
def test_a_step_is_torchs_with_the_rows_counted_in_clipping(model, rule, theirs, sparse):
    twin, config = (copy.deepcopy(model), {"optimizer": rule | {"lr": 0.1}, "clip_norm": 0.5, "sparse_updates": sparse})
    ours, theirs = Optimizer(model, TrainConfig(**config), []), theirs(twin.parameters())
    for number in range(4):
        bags = [[0, 1, 1], [], [2, 3, 4, number]] if sparse else [[number, number], [4]]
        step(model, ours, bags, number)
        theirs.zero_grad()
        loss(twin, bags, Tape()).backward()
        torch.nn.utils.clip_grad_norm_(twin.parameters(), 0.5)
        theirs.step()
    assert_close(model.state_dict(), twin.state_dict(), atol=1e-5, rtol=0)


def test_a_lazy_update_leaves_unread_rows_alone(model):
    optimizer = Optimizer(model, TrainConfig(optimizer={"type": "adamw", "weight_decay": 0.5}, l2=0.1), [])
    step(model, optimizer, [[0, 1]])
    before = model[0].weight.detach().clone()
    step(model, optimizer, [[1, 2]], 1)
    assert (model[0].weight != before).any(dim=1).tolist() == [False, True, True, False, False]


def test_rowwise_adagrad_moves_a_row_by_the_rate(model):
    before = model[0].weight.detach().clone()
    step(model, Optimizer(model, TrainConfig(optimizer={"type": "adagrad", "rowwise": True, "lr": 0.1}), []), [[1]])
    moved = (model[0].weight - before)[1].detach()
    assert moved.square().mean().sqrt() == pytest.approx(0.1)
    assert moved.abs().std() > 1e-3


def test_clipping_by_value_and_max_norm_hold_their_bounds(model):
    before = model[0].weight.detach().clone()
    config = TrainConfig(optimizer={"type": "sgd", "lr": 1}, clip_value=0.01, max_norm=0.1)
    step(model, Optimizer(model, config, []), [[0, 1]])
    assert (model[0].weight.detach() - before).abs().max() == pytest.approx(0.01)
    assert model[1].weight.norm(dim=1).tolist() == pytest.approx([0.1, 0.1], rel=1e-4)


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        ({}, [1, 1, 1]),
        ({"warmup_steps": 10}, [0.1, 1, 1]),
        ({"type": "step", "every": 2, "factor": 0.1}, [1, 1, 0.1]),
        ({"type": "exponential", "factor": 0.5}, [1, 0.5, 0.125]),
        ({"type": "inverse_time", "decay": 0.1}, [1, 0.5, 0.25]),
        ({"type": "linear", "floor": 0.2}, [1, 0.8, 0.4]),
        ({"type": "linear", "warmup_steps": 10}, [0.1, 1, 1 / 3]),
        ({"type": "cosine"}, [1, 0.5 + 0.5**1.5, 0.5 - 0.5**1.5]),
        ({"type": "plateau", "factor": 0.1}, [0.01] * 3),
    ],
    ids=str,
)
def test_schedules(schedule, rates):
    config = TrainConfig(schedule=schedule).schedule
    assert [rate_at(config, at, steps_per_epoch=10, epochs=4, plateaus=2) for at in (0, 10, 30)] == pytest.approx(rates)


@pytest.mark.parametrize(
    ("name", "single", "multi"),
    [
        ("hinge", 2 * 1.5, 2 * 1 + 1.5),
        ("squared_hinge", 2 * 1.5**2, 2 * 1 + 1.5**2),
        ("perceptron", 2 * 0.5, 0.5),
        ("cross_entropy", 2 * math.log(1 + math.exp(0.5)), 2 * math.log(2) + math.log(1 + math.exp(0.5))),
    ],
)
def test_losses_follow_their_formulas_and_pass_over_rows_without_a_label(name, single, multi):
    logits, targets = (
        torch.tensor([[9.0, -9.0], [0.0, 0.5]]),
        Targets(["a", "b"], Ragged.of([[], [0]]), np.arange(2.0), 2),
    )
    for head, expected in ((OneLabel("label", "ab"), single), (SeveralLabels("label", "ab"), multi)):
        loss = objective_of(head).loss(logits, targets, TrainConfig(loss=name), np.array([2.0, 7]))
        assert loss == pytest.approx(expected)


@pytest.mark.parametrize("examples", [1, 7, 41, 100])
def test_an_epoch_has_every_example_once_and_resumes_anywhere(examples, monkeypatch):
    monkeypatch.setattr(order, "_WINDOW", 15)

    def epoch(number, skip=0):
        return [batch.tolist() for batch in order.batches(examples, 5, 3, number, skip)]

    assert sorted(np.concatenate(epoch(0))) == list(range(examples))
    assert len(epoch(0)) == math.ceil(examples / 5)
    assert all(epoch(0, skip) == epoch(0)[skip:] for skip in range(len(epoch(0))))
    assert epoch(1) != epoch(0) or examples == 1
