"""What a language model learns once its parts are trained: their weights, a cache's settings, and normalisers."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from textnn.config.schema import Config
from textnn.config.training import Adam
from textnn.corpus.encoded import Corpus
from textnn.corpus.examples import Examples
from textnn.evaluate.evaluation import Evaluation
from textnn.models.language_network import LEAST_NORMALISED_WORDS, NORMALISER_WIDTH
from textnn.runtime import progress
from textnn.runtime.cache import Cache
from textnn.runtime.context import by_line
from textnn.runtime.mixture import Mixture, log_sums, one_row
from textnn.runtime.ragged import Array, Ragged
from textnn.runtime.run import Run
from textnn.runtime.vocabulary import LINE_END, UNKNOWN
from textnn.trainer import rules
from textnn.trainer.context import Context
from textnn.trainer.process import seeded

_VALID_TOKENS = 30_000
_MOST_COSINES = 6_000_000
_CACHE_BOUNDS = {"sharpness": (1, 30), "recency": (0, 0.03), "slope": (0, 1), "offset": (-10, 5)}
_LEAST_CACHE_GAIN = 0.005  # in the loss

_NORMALISER_TOKENS = 100_000
_NORMALISER_STEPS, _NORMALISER_BATCH, _NORMALISER_RATE = 2500, 256, 0.01
_STRETCHES = 100
_SHUFFLED, _GARBLED = 0.15, 0.05  # shares of the lines


def validated(run: Run, config: Config, valid: Examples) -> Run:
    """With the weights of a mix and the settings of a cache, from the start of the validation text."""
    if not (config.fits_weights or config.predict.cache):
        return run
    model, text = Mixture(run), one_row(_opening(run, valid)[:_VALID_TOKENS])
    log_probs = np.array([part.log_probs(text) for part in model.models])
    weights = _mixture_weights(log_probs) if config.fits_weights else np.array([part.weight for part in run.parts])
    run = replace(run, parts=[replace(p, weight=float(w)) for p, w in zip(run.parts, weights, strict=True)])
    if not config.predict.cache:
        return run
    mixed = np.logaddexp.reduce(log_probs + np.log(weights)[:, None])
    cache = _fitted_cache(model, config.predict.cache, text.ids, mixed)
    return run if cache is None else replace(run, arrays=cache.arrays())


def completed(run: Run, first: Run, context: Context, valid: Examples | None) -> Run:
    """With word frequencies and normalisers. `first` is the run that was validated, of which `run` may be a refit."""
    config = context.config
    model, text = Mixture(run), context.data[0].corpus.running_text(run.parts[0].featurizer)
    sample, counts = _stretches(text.ids.ids), text.counts + 0.5
    arrays = {"unigrams": np.log(counts / counts.sum()).astype(np.float32)}
    if config.predict.cache and not valid:
        arrays |= Cache(config.predict.cache, _centre(model, sample)).arrays()
    elif cache := Cache.of(first.arrays):
        arrays |= (cache if run is first else replace(cache, centre=_centre(model, sample))).arrays()
    if model.networks and len(model.vocabulary) >= LEAST_NORMALISED_WORDS:
        arrays |= _normalisers(model, _opening(run, valid) if valid else sample, sample, config.seed)
    return replace(run, arrays=arrays)


def beside_frequencies(valid: Evaluation, context: Context) -> Evaluation:
    """With the perplexity of the first fit's word frequencies on the same rows, for scale."""
    assert context.valid is not None
    featurizer = context.data[0].featurizer
    counts = context.data[0].corpus.running_text(featurizer).counts + 0.5
    met = Corpus(context.valid, [featurizer.tokenizer]).running_text(featurizer).counts
    baseline = float(np.exp(-met @ np.log(counts / counts.sum()) / met.sum()))
    return replace(valid, figures=valid.figures | {"baseline_perplexity": baseline})


def _opening(run: Run, rows: Examples) -> Array:
    """The ids of their first piece."""
    featurizer = run.parts[0].featurizer
    return Corpus(next(rows.pieces("Calibrating")), [featurizer.tokenizer]).running_text(featurizer).ids.ids


def _mixture_weights(log_probs: Array) -> Array:
    """By expectation-maximisation."""
    probabilities = np.exp(log_probs - log_probs.max(axis=0))
    weights = np.ones(len(log_probs))
    for _ in range(100):
        weights = (weights * (probabilities / (weights @ probabilities)).mean(axis=1)).clip(min=1e-6)
    weights /= weights.sum()
    progress.detail(f"Mixture weights: {progress.listing(f'{weight:.3f}' for weight in weights)}")
    return weights


def _fitted_cache(model: Mixture, size: int, ids: Array, own: Array) -> Cache | None:
    """The settings with the least loss on evenly spaced tokens, if they gain more than chance would."""
    from scipy.optimize import minimize

    start = Cache(size, _centre(model, ids))
    stride = -(-len(ids) * min(size, len(ids)) // _MOST_COSINES)
    chosen = []
    for places, cosines, hits in start.recent(ids, model.states(ids)):
        kept = places % stride == 0
        chosen.append((places[kept], cosines[kept], hits[kept]))
    places, cosines, hits = map(np.concatenate, zip(*chosen, strict=True))

    # The search is in a unit cube, since the settings differ in scale a thousandfold.
    lows, highs = np.array(list(_CACHE_BOUNDS.values())).T
    first = np.array([getattr(start, name) for name in _CACHE_BOUNDS])

    def cache_with(point: Array) -> Cache:
        settings = lows + point * (highs - lows)
        return replace(start, **dict(zip(_CACHE_BOUNDS, settings.tolist(), strict=True)))

    best = minimize(
        lambda point: (own[places] - cache_with(point).mixed(own[places], cosines, hits)).mean(),
        (first - lows) / (highs - lows),
        bounds=[(0, 1)] * len(first),
        options={"eps": 1e-3, "ftol": 1e-5, "maxiter": 12},
    )
    if -best.fun < max(_LEAST_CACHE_GAIN, len(_CACHE_BOUNDS) / len(places)):
        progress.note("A cache of recent states does not help on the validation text, so the model has none")
        return None
    progress.detail(f"A cache of {size:,} recent states lowers the perplexity by about {-np.expm1(best.fun):.0%}")
    return cache_with(best.x)


def _centre(model: Mixture, ids: Array) -> Array:
    return np.concatenate(list(model.states(ids[:_VALID_TOKENS]))).mean(axis=0)


def _stretches(ids: Array) -> Array:
    """Text from all over the corpus."""
    if len(ids) <= _NORMALISER_TOKENS:
        return ids
    length = _NORMALISER_TOKENS // _STRETCHES
    firsts = np.linspace(0, len(ids) - length, _STRETCHES).astype(np.int64)
    return ids[firsts[:, None] + np.arange(length)].ravel()


def _normalisers(model: Mixture, unseen: Array, trained: Array, seed: int) -> dict[str, Array]:
    """One for each network whose logits follow from its state alone. Training text fills up the `unseen` text."""
    ids = np.concatenate([unseen, trained])[:_NORMALISER_TOKENS]
    lines, typical = _varied(ids, np.random.default_rng(seed))
    typical[len(unseen) :] = False  # a network is surer of its training text
    arrays = dict[str, Array]()
    with seeded(seed, torch.device("cpu")):
        for number in model.networks:
            if not model.parts[number].model.get("direct_order"):
                arrays |= _normaliser(model, number, lines, typical)
    return arrays


def _varied(ids: Array, random: np.random.Generator) -> tuple[Ragged, Array]:
    """Lines alone, with some shuffled or full of unknown words, as a filter meets them; and which ids were left."""
    lines = by_line(one_row(ids))
    lots, words = random.random(len(lines))[lines.owners], ids != LINE_END
    shuffled, garbled = lots < _SHUFFLED, lots > 1 - _GARBLED
    ids = ids[np.lexsort([shuffled * random.random(len(ids)), ~words, lines.owners])]
    lost = words & (random.random(len(ids)) > (1 - lots) / _GARBLED)
    return Ragged(np.where(lost, UNKNOWN, ids), lines.offsets), ~shuffled & ~garbled


def _normaliser(model: Mixture, number: int, lines: Ragged, typical: Array) -> dict[str, Array]:
    """A small network from a state to the log of the softmax's sum there. It is unbiased on the `typical` places."""
    network = model.networks[number]
    states, exact = np.concatenate(list(network.states(lines))), network.log_probs(lines)
    logits = model.target_logits(number, states, lines.ids)
    inner, outer = _regression(states, logits - exact)
    estimates = (logits - log_sums(states, inner, outer))[typical]
    shift = 0.0
    for _ in range(10 if typical.any() else 0):  # scoring cuts an estimate off at 0, which lowers their mean
        shift += np.minimum(estimates - shift, 0).mean() - exact[typical].mean()
    outer[-1] += shift
    return {f"normaliser.{number}.inner": inner, f"normaliser.{number}.outer": outer}


@torch.enable_grad()
def _regression(inputs: Array, targets: Array) -> tuple[Array, Array]:
    """The two layers of least squared error, with a ReLU between them. A bias is a last row."""
    mean, deviation = inputs.mean(axis=0), inputs.std(axis=0) + 1e-6
    x, y = torch.from_numpy((inputs - mean) / deviation), torch.from_numpy(targets - targets.mean()).float()
    first, second = nn.Linear(x.shape[1], NORMALISER_WIDTH), nn.Linear(NORMALISER_WIDTH, 1)
    layers = nn.Sequential(first, nn.ReLU(), second, nn.Flatten(0))
    rule, weights = Adam(type="adamw", weight_decay=0.1), list(layers.parameters())  # torch.optim is slow to import
    moments = [rules.new_state(rule, weight.detach()) for weight in weights]
    steps = min(_NORMALISER_STEPS, len(x) // 4 + 1)
    for step, batch in enumerate(torch.randint(len(x), (steps, _NORMALISER_BATCH))):
        grads = torch.autograd.grad((layers(x[batch]) - y[batch]).square().mean(), weights)
        updates = [rules.Update(w.detach(), g.contiguous(), m) for w, g, m in zip(weights, grads, moments, strict=True)]
        rules.apply(rule, updates, _NORMALISER_RATE * (1 - step / steps), step)
    layers.requires_grad_(False)
    inner = (first.weight.numpy() / deviation).T
    outer = np.append(second.weight.numpy(), np.float32(second.bias.item() + targets.mean()))
    return np.vstack([inner, first.bias.numpy() - mean @ inner]), outer
