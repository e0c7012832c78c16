"""What a language model learns once its parts are trained: their weights, a cache's settings, and normalisers."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from textnn.config.schema import Config
from textnn.corpus.encoded import Corpus, RunningText
from textnn.corpus.examples import Examples
from textnn.runtime import progress
from textnn.runtime.cache import Cache
from textnn.runtime.context import by_line
from textnn.runtime.mixture import Mixture, one_row
from textnn.runtime.ragged import Array, Ragged
from textnn.runtime.run import Run
from textnn.runtime.vocabulary import LINE_END, UNKNOWN
from textnn.training.process import seeded

_VALID_TOKENS = 30_000
_MOST_COSINES = 6_000_000
_CACHE_BOUNDS = {"sharpness": (0, 30), "recency": (0, 2), "slope": (0, 1), "offset": (-10, 5)}
_LEAST_CACHE_GAIN = 0.005  # in the loss

_LEAST_VOCABULARY = 1000  # a smaller softmax costs about what a normaliser does
_NORMALISER_TOKENS, _NORMALISER_WIDTH = 100_000, 128
_NORMALISER_STEPS, _NORMALISER_BATCH = 2500, 256
_STRETCHES = 100


def validated(run: Run, config: Config, valid: Examples) -> Run:
    """With the weights of a mix and the settings of a cache, from the start of the validation text."""
    fits_weights = config.mix and config.mix[0].weight is None
    if not (fits_weights or config.predict.cache):
        return run
    featurizer = run.parts[0].featurizer
    corpus = Corpus(next(valid.pieces("Calibrating")), [featurizer.tokenizer])
    text = one_row(corpus.running_text(featurizer).ids.ids[:_VALID_TOKENS])
    model = Mixture(run)
    log_probs = np.array([part.log_probs(text) for part in model.models])
    weights = _mixture_weights(log_probs) if fits_weights else np.array([part.weight for part in run.parts])
    run = replace(run, parts=[replace(p, weight=float(w)) for p, w in zip(run.parts, weights, strict=True)])
    if not config.predict.cache:
        return run
    mixed = np.logaddexp.reduce(log_probs + np.log(weights)[:, None])
    cache = _fitted_cache(model, config.predict.cache, text.ids, mixed)
    return run if cache is None else replace(run, arrays=cache.arrays())


def completed(run: Run, config: Config, text: RunningText, validated: Run | None) -> Run:
    """With all that comes from its training text. A refit keeps the `validated` run's cache settings."""
    model, sample = Mixture(run), _stretches(text.ids.ids)
    arrays = {"unigrams": np.log((text.counts + 0.5) / (text.counts + 0.5).sum()).astype(np.float32)}
    if (
        cache := Cache.of(validated.arrays)
        if validated
        else config.predict.cache and Cache(config.predict.cache, sample)
    ):
        arrays |= (cache if validated is run else replace(cache, centre=_centre(model, sample))).arrays()
    for number in model.networks if len(model.vocabulary) >= _LEAST_VOCABULARY else ():
        if not run.parts[number].model.get("direct_order"):  # its sums depend on more than its state
            with seeded(config.seed, torch.device("cpu")):
                layers = _normaliser(model, number, _varied(sample, np.random.default_rng(config.seed)))
            arrays |= {f"normaliser.{number}.{name}": layer for name, layer in layers.items()}
    return replace(run, arrays=arrays)


def _mixture_weights(log_probs: Array) -> Array:
    """By expectation-maximisation."""
    probabilities = np.exp(log_probs - log_probs.max(axis=0))
    weights = np.ones(len(log_probs))
    for _ in range(100):
        weights = (weights * (probabilities / (weights @ probabilities)).mean(axis=1)).clip(min=1e-6)
    weights /= weights.sum()
    progress.note(f"Mixture weights: {progress.listing(f'{weight:.3f}' for weight in weights)}")
    return weights


def _fitted_cache(model: Mixture, size: int, ids: Array, own: Array) -> Cache | None:
    """The settings with the least loss on evenly spaced tokens, if they gain more than chance would."""
    from scipy.optimize import minimize

    start = Cache(size, _centre(model, ids))
    stride = -(-len(ids) * min(size, len(ids)) // _MOST_COSINES)
    blocks = ([column[block[0] % stride == 0] for column in block] for block in start.recent(ids, model.states(ids)))
    places, cosines, hits = map(np.concatenate, zip(*blocks, strict=True))

    def cache_with(settings: Array) -> Cache:
        return replace(start, **dict(zip(_CACHE_BOUNDS, settings.tolist(), strict=True)))

    best = minimize(
        lambda settings: (own[places] - cache_with(settings).mixed(own[places], cosines, hits)).mean(),
        [getattr(start, name) for name in _CACHE_BOUNDS],
        bounds=list(_CACHE_BOUNDS.values()),
        options={"eps": 1e-2, "ftol": 1e-4, "maxiter": 12},
    )
    if -best.fun < max(_LEAST_CACHE_GAIN, len(_CACHE_BOUNDS) / len(places)):
        progress.note("A cache of recent states does not help on the validation text, so the model has none")
        return None
    progress.note(f"A cache of {size:,} recent states lowers the perplexity by about {-np.expm1(best.fun):.0%}")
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


def _varied(ids: Array, random: np.random.Generator) -> Ragged:
    """Lines alone, and some of the sort that a filter meets: shuffled, or with many unknown words."""
    lines = by_line(one_row(ids))
    lots, words = random.random(len(lines))[lines.owners], ids != LINE_END
    ids = ids[np.lexsort([np.where(lots < 0.15, random.random(len(ids)), 0), ~words, lines.owners])]
    return Ragged(np.where(words & (random.random(len(ids)) < (lots - 0.9) * 10), UNKNOWN, ids), lines.offsets)


@torch.enable_grad()
def _normaliser(model: Mixture, number: int, lines: Ragged) -> dict[str, Array]:
    """A small network from a state to the log of the softmax's sum there, by least squares."""
    network = model.networks[number]
    states = np.concatenate(list(network.states(lines)))
    log_sums = model.target_logits(number, states, lines.ids) - network.log_probs(lines)
    mean, deviation = states.mean(axis=0), states.std(axis=0) + 1e-6
    x, y = torch.from_numpy((states - mean) / deviation), torch.from_numpy(log_sums - log_sums.mean()).float()
    first, second = nn.Linear(x.shape[1], _NORMALISER_WIDTH), nn.Linear(_NORMALISER_WIDTH, 1)
    layers = nn.Sequential(first, nn.ReLU(), second, nn.Flatten(0))
    optimizer = torch.optim.AdamW(layers.parameters(), weight_decay=0.1, fused=True)
    steps = min(_NORMALISER_STEPS, len(x) // 4 + 1)
    for step, batch in enumerate(torch.randint(len(x), (steps, _NORMALISER_BATCH))):
        optimizer.param_groups[0]["lr"] = 1e-2 * (1 - step / steps)
        optimizer.zero_grad()
        (layers(x[batch]) - y[batch]).square().mean().backward()
        optimizer.step()
    layers.requires_grad_(False)
    inner = (first.weight.numpy() / deviation).T
    offset = second.bias.item() + log_sums.mean() + (y - layers(x)).mean().item()
    return {
        "inner": np.vstack([inner, first.bias.numpy() - mean @ inner]),
        "outer": np.append(second.weight.numpy(), np.float32(offset)),
    }
