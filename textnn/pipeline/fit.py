"""Fitting a run's parts, side by side where there are cores to spare."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from textnn.config.schema import Part
from textnn.corpus.seen import with_ancestors
from textnn.models import family_of
from textnn.models.family import Learned
from textnn.objectives import objective_of
from textnn.ops.devices import choose_device
from textnn.pipeline.budget import in_8_bits
from textnn.pipeline.nesting import paths_of
from textnn.pipeline.workers import can_fork, in_worker
from textnn.runs.format import Torch
from textnn.runtime.files import MOST_FINGERPRINTS
from textnn.runtime.heads import Head, logit_count
from textnn.runtime.run import FittedPart, Run
from textnn.trainer.context import Context
from textnn.trainer.log import TrainingLog
from textnn.trainer.process import seeded

_MOST_TOKENS_A_STEP = 8192  # of a network that a worker trains: larger steps gain more from all the threads


def fit(context: Context) -> Run:
    """Each part of each phase has its own checkpoint, so on resuming a finished one is only read back."""
    config, first = context.config, context.first
    idle = context.ranks.broadcast(_idle_parts(context))
    learned = _side_by_side([part for part in config.parts if part.number not in idle], context)
    weights = _starting_weights(context)
    parts = [
        first.parts[part.number]
        if first and part.number in idle
        else _fitted(part, learned[part.number], weight, context)
        for part, weight in zip(config.parts, weights, strict=True)
    ]
    real = context.train.where(~context.train.marked("made_up"))
    seen = real.lowest_keys(MOST_FINGERPRINTS)
    labelled = real.where(~real.marked("taught")).lowest_keys(MOST_FINGERPRINTS) if context.teacher else seen
    run = Run(
        parts,
        _starting_heads(context),
        context.columns,
        trained_on=seen,
        taught_on=np.setdiff1d(seen, labelled, assume_unique=True),
        most_fingerprints=MOST_FINGERPRINTS,
        data_digest=context.digest,
        alphabet=context.data[0].corpus.alphabet(),
        max_text_chars=config.data.max_text_chars,
        backend=Torch(config.train.device),
        arrays=(first.arrays if first and context.heads else {}) | paths_of(context),
    )
    ancestors = [earlier for earlier in (context.parent, context.teacher) if earlier]
    return with_ancestors(run, ancestors) if ancestors else run


def _side_by_side(parts: list[Part], context: Context) -> dict[int, Learned]:
    """Small steps share badly among torch's threads, so each worker takes one of this process's cores."""

    def learn_share(share: list[Part]) -> tuple[dict[int, Learned], TrainingLog]:
        own = replace(context, log=context.log.for_worker())
        with _threads(1):  # also where the worker failed, for the same bits
            return {part.number: _learn(part, own) for part in share}, own.log

    shares = _workers_shares(parts, context)
    shared = {part.number for share in shares for part in share}
    with ExitStack() as stack:
        results = [stack.enter_context(in_worker(partial(learn_share, share))) for share in shares]
        if shares:
            stack.enter_context(_threads(max(1, torch.get_num_threads() - len(shares))))
        learned = {part.number: _learn(part, context) for part in parts if part.number not in shared}
        for share, result in zip(shares, results, strict=True):
            theirs, log = result() or learn_share(share)
            learned |= theirs
            context.log.merge(log)
    context.log.write()
    return learned


@contextmanager
def _threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _learn(part: Part, context: Context) -> Learned:
    if not (part.is_stepped or context.ranks.leads):  # the other ranks only share the leader's steps
        return Learned({})
    with seeded(context.config.seed + 1_000_003 * part.number, choose_device(part.train.device)):
        return family_of(part.model.type).fit(part, context.data[part.number], context)


def _workers_shares(parts: list[Part], context: Context) -> list[list[Part]]:
    """Each small network but the first is a share, and so are all the counted and solved parts together.

    Those take a worker even if it must share a core, or they would run last, while the other cores idle.
    Where torch sees a GPU, no network is a share: once this process has run `backward`, a fork of it can't.
    """
    is_small_classifier = context.heads and not context.train.is_cached and context.ranks.size == 1
    cores = torch.get_num_threads() - 1 if is_small_classifier and can_fork() else 0
    if not cores or context.config.train.tensorboard or choose_device(context.config.train.device).type != "cpu":
        return []
    networks, others = [], []
    for part in parts[1:]:
        if not family_of(part.model.type).can_fork:
            continue
        if not part.is_stepped:
            others.append(part)
        elif part.train.batch_size * context.data[part.number].corpus.size <= _MOST_TOKENS_A_STEP * len(context.train):
            networks.append([part])
    if torch.accelerator.device_count():
        networks = []
    return list(filter(None, [*networks[:cores], others]))


def _idle_parts(context: Context) -> list[int]:
    """Those that a refit can leave as they are. New labels change their shape, and a budget counts on one index."""
    first = context.first
    if first is None or context.outputs != logit_count(first.heads) or context.config.train.max_mb:
        return []
    return [number for number, part in enumerate(first.parts) if not part.weight]


def _starting_weights(context: Context) -> list[float]:
    inherits = context.parent and context.config.fits_weights and context.heads
    if earlier := context.first or (context.parent if inherits else None):
        return [part.weight for part in earlier.parts]
    weights = context.config.weights
    averaged = any(objective_of(head).averages_parts for head in context.heads)
    return [weight / sum(weights) for weight in weights] if averaged else weights


def _starting_heads(context: Context) -> list[Head]:
    """Calibrated as those of the first fit, or of the parent."""
    earlier = context.first or (context.parent if context.config.predict.calibrate else None)
    if earlier is None:
        return list(context.heads)
    heads = [new.calibrated_as(old) for new, old in zip(context.heads, earlier.heads, strict=True)]
    return heads if context.config.predict.target_precision else [replace(h, kept_threshold=None) for h in heads]


def _fitted(part: Part, learned: Learned, weight: float, context: Context) -> FittedPart:
    featurizer, model = context.data[part.number].featurizer, part.model.model_dump(mode="json")
    fitted = FittedPart(model, featurizer, learned.arrays, weight, learned.best_epoch, part.train.limits)
    is_quantized = part.train.table_storage == "int8" and family_of(part.model.type).can_be_quantized
    return in_8_bits(fitted) if is_quantized else fitted
