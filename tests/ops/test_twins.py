"""Each fast path against its plain twin: values and gradients, in float64."""

from functools import partial

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from textnn.config.classifiers import AttentionConfig, CnnConfig, RnnConfig
from textnn.config.language_models import NgramLmConfig, RnnLmConfig
from textnn.models.attention import AttentivePooling
from textnn.models.cnn import Convolution
from textnn.models.layers import activate
from textnn.models.ngram_lm import NgramLM
from textnn.models.rnn import Recurrence
from textnn.models.rnn_lm import RnnLM
from textnn.ops import recurrence, softmax
from textnn.ops.bags import bag_sum, distinct, padded, plain_pool, pool
from textnn.ops.convolution import plain_convolution
from textnn.ops.devices import Workspace
from textnn.ops.dropout import dropout
from textnn.ops.softmax import CandidateSampler
from textnn.ops.table import Tape
from textnn.runtime.ragged import Ragged

# Empty texts, texts shorter than a filter, repeated ids and repeated windows. Rows 4 and 5 are equal, and tie.
TEXTS = Ragged.of([[], [1], [2, 2, 2, 2, 2, 2, 2], [0, 3, 1, 3, 0, 2], [], [5, 4], [4, 5, 1, 0, 5, 1, 0], []])


@pytest.fixture
def rows():
    torch.manual_seed(0)
    rows = torch.randn(7, 5, dtype=torch.float64)
    rows[5] = rows[4]
    return rows.requires_grad_()


def assert_twins(fast, plain, inputs):
    assert_close(fast, plain, atol=1e-12, rtol=1e-10)
    direction = torch.randn_like(fast)
    for ours, theirs in zip(*(torch.autograd.grad(y, inputs, direction) for y in (fast, plain)), strict=True):
        assert_close(ours, theirs, atol=1e-12, rtol=1e-10)


@pytest.mark.parametrize("how", ["sum", "mean", "max", "min"])
def test_pooling(rows, how):
    assert_twins(pool(rows, TEXTS, how), plain_pool(*padded(rows, TEXTS), how), [rows])


@pytest.mark.parametrize("size", [7, 70_000])
def test_weighted_bags(size):
    rows = torch.randn(size, 2, dtype=torch.float64, requires_grad=True)
    bags = TEXTS.renumber(np.arange(6) * (size // 6)).weighted(np.linspace(-1, 2, len(TEXTS.ids)))
    assert_twins(bag_sum(rows, bags), plain_pool(*padded(rows, bags), "sum"), [rows])


def test_distinct_is_unique():
    ids = np.random.default_rng(0).integers(0, 50, 200)
    np.testing.assert_equal(distinct(ids), np.unique(ids, return_inverse=True))


@pytest.mark.parametrize("activation", ["relu", "tanh", "elu", "gelu", "square"])
@pytest.mark.parametrize("pooling", [["max"], ["min"], ["mean", "max", "sum"]], ids=str)
def test_convolution(rows, activation, pooling):
    config = CnnConfig(widths=[1, 4, 2], filters=6, activation=activation, pooling=pooling)
    encoder = Convolution(5, config).double()
    encoder.bias.data.normal_()
    weights, biases = encoder.weight.split([1, 4, 2]), encoder.bias.view(3, 6)
    plain = plain_convolution(*padded(rows, TEXTS), weights, biases, partial(activate, name=activation), pooling)
    assert_twins(encoder(rows, TEXTS, None), plain, [rows, encoder.weight, encoder.bias])


def assert_close_in_bfloat16(compute, inputs, error):
    found = []
    for low in (False, True):
        torch.manual_seed(0)
        y = compute(Tape(workspace=Workspace(low)))
        found.append([y, *torch.autograd.grad(y.sum(), inputs)])
    assert not torch.equal(found[0][0], found[1][0])
    for exact, rough in zip(*found, strict=True):
        assert rough.dtype == torch.float32
        assert (exact - rough).norm() < error * exact.norm()


@pytest.mark.parametrize("pooling", ["max", "mean"])
def test_convolution_in_bfloat16(rows, pooling):
    encoder, rows = Convolution(5, CnnConfig(pooling=pooling, activation="tanh")), rows.float()
    assert_close_in_bfloat16(partial(encoder, rows, TEXTS), [rows, *encoder.parameters()], 0.1)


@pytest.mark.parametrize("sampler", [None, CandidateSampler(np.ones(9), negatives=4)], ids=["exact", "sampled"])
@pytest.mark.parametrize("cell", [None, "gru", "lstm"])
def test_language_models_in_bfloat16(cell, sampler):
    torch.manual_seed(0)
    keys = {"hidden": [6], "gated": True, "layer_norm": True, "tied": True, "embedding": {"dim": 4}}
    model = RnnLM(RnnLmConfig(cell=cell, span=9, **keys), 9) if cell else NgramLM(NgramLmConfig(history=6, **keys), 9)
    query = model.training_query(Ragged.of([np.random.default_rng(0).integers(9, size=90).tolist()]), np.arange(10))
    assert_close_in_bfloat16(lambda tape: model.loss(query, tape, sampler), list(model.parameters()), 0.1)


def test_a_recurrence_keeps_its_precision(rows):
    cell, rows = torch.nn.GRU(5, 3, batch_first=True), rows.float()
    order = Ragged.of([[0, 1, 2, 3], [4, 5, 6]])
    with Workspace(bfloat16=True).precision(rows):
        within = recurrence.recur(cell, rows, order)
    assert torch.equal(within, recurrence.recur(cell, rows, order))


def test_attention(rows):
    encoder = AttentivePooling(5, AttentionConfig(queries=3, key_dim=4)).double()
    vectors, mask = padded(rows, TEXTS)
    shares = encoder.queries(encoder.keys(vectors).tanh()).masked_fill(~mask[..., None], -1e30).softmax(1)
    assert_twins(encoder(rows, TEXTS, None), (shares.mT @ vectors).flatten(1), [rows, *encoder.parameters()])


@pytest.mark.parametrize("cell", ["elman", "gru", "lstm"])
def test_recurrence(rows, cell, monkeypatch):
    monkeypatch.setattr(recurrence, "_MOST_PADDED_TOKENS", 14)
    encoder = Recurrence(5, RnnConfig(cell=cell, state=3, bidirectional=True)).double()
    plain = []
    for ids in np.split(TEXTS.ids, TEXTS.offsets[1:-1]):
        ways = zip(encoder.cells, (rows[ids], rows[ids].flip(0)), strict=True)
        plain.append(torch.cat([c(x)[0][-1] for c, x in ways]) if len(ids) else rows.new_zeros(6))
    assert_twins(encoder(rows, TEXTS, None), torch.stack(plain), [rows, *encoder.parameters()])


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1000, 0), (1, 800), (1, -800)])
@pytest.mark.parametrize("most_logits", [10, 10**6])
def test_softmax_loss(scale, shift, most_logits, monkeypatch):
    monkeypatch.setattr(softmax, "_MOST_LOGITS", most_logits)
    monkeypatch.setattr(softmax, "_TILE", 4)
    torch.manual_seed(0)
    inputs = [torch.randn(shape, dtype=torch.float64).requires_grad_() for shape in ((150, 4), (9, 4), (9,))]
    targets = Ragged.of([torch.randint(9, (1 + row % 5,)).tolist() for row in range(150)])
    fast = softmax.softmax_loss(inputs[0] * scale, inputs[1], inputs[2] + shift, targets, Workspace())
    assert_twins(fast, softmax.plain_softmax_loss(inputs[0] * scale, *inputs[1:], targets), inputs)


@pytest.mark.parametrize("shift", [-100, -80, -45, 0, 45, 80, 100])
@pytest.mark.parametrize(("bfloat16", "error"), [(False, 1e-5), (True, 0.3)])
def test_softmax_loss_is_as_exact_as_its_precision_wherever_the_logits_lie(shift, bfloat16, error):
    torch.manual_seed(0)
    inputs = [tensor.requires_grad_() for tensor in (torch.randn(20, 4), torch.randn(30, 4), torch.randn(30) + shift)]
    targets = Ragged.of([[row, 1, 1][: 1 + row % 3] for row in range(20)])
    fast = softmax.softmax_loss(*inputs, targets, Workspace(bfloat16))
    plain = softmax.plain_softmax_loss(*(tensor.double() for tensor in inputs), targets)
    for ours, exact in zip(*([y, *torch.autograd.grad(y, inputs)] for y in (fast, plain)), strict=True):
        assert (ours - exact).norm() < (error if shift else error / 10) * exact.norm()


def test_equal_contexts_share_their_logits():
    model, inputs = NgramLM(NgramLmConfig(context=2, hidden=[3], embedding={"dim": 2}), 5).double(), []
    model.register_forward_hook(lambda module, arguments, hidden: inputs.append(len(hidden)))
    query = model.training_query(Ragged.of([np.random.default_rng(0).integers(5, size=90).tolist()]), np.arange(90))
    fast = model.loss(query, Tape(), None)
    plain = torch.nn.functional.cross_entropy(model.logits(query.inputs), torch.from_numpy(query.targets).long())
    assert inputs[0] <= 5**2 < inputs[1]
    assert_twins(fast, plain, list(model.parameters()))


def test_bfloat16_keeps_the_gradient_of_a_confident_prediction():
    bias = torch.tensor([10.0, 0.0, 0.0], requires_grad=True)
    arguments = torch.zeros(1, 2), torch.zeros(3, 2), bias, Ragged.of([[0]])
    (rough,) = torch.autograd.grad(softmax.softmax_loss(*arguments, Workspace(bfloat16=True)), bias)
    assert_close(rough, torch.autograd.grad(softmax.plain_softmax_loss(*arguments), bias)[0], atol=0, rtol=0.02)


def test_the_correction_is_each_words_chance_to_be_a_candidate():
    torch.manual_seed(0)
    sampler, random = CandidateSampler(1000 / np.arange(1, 41), negatives=5), np.random.default_rng(0)
    met, chance = np.zeros(40), np.zeros(40)
    for _ in range(4000):
        others = random.choice(40, 7, p=sampler.frequency)
        met[sampler(others).ids] += 1 / 4000
        chosen = sampler(np.append(others, random.integers(40)))
        chance[chosen.ids] = np.exp(-chosen.correction)
    np.testing.assert_allclose(met, chance, atol=0.03)


def test_dropout_has_its_rate_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = dropout(torch.ones(333, 301), 0.3, training=True)
    assert (dropped == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
    assert dropout(dropped, 0.3, training=False) is dropped
