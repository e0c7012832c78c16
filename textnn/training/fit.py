"""Fitting a run's parts, side by side where there are cores to spare."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import nn

from textnn.corpus.encoded import Corpus
from textnn.corpus.features import BLOCK_IDS, BLOCK_ROWS
from textnn.corpus.targets import across_heads, targets_of
from textnn.models.build import build
from textnn.models.classifiers import Linear
from textnn.models.counted import CountedModel
from textnn.models.fasttext import FastText
from textnn.models.language.class_lm import ClassLM
from textnn.models.language.kneser_ney import KneserNey
from textnn.models.language.network import NetworkLM
from textnn.models.naive_bayes import NaiveBayes
from textnn.models.ops.devices import choose_device
from textnn.models.serving import arrays_of
from textnn.models.table import Table
from textnn.models.transformer import Encoder
from textnn.runs.folder import CHECKPOINTS, HALF_SAVED, RunFolder
from textnn.runs.format import Torch
from textnn.runtime.heads import logit_count
from textnn.runtime.ragged import Array
from textnn.runtime.run import FittedPart, Run
from textnn.training import budget, encoding, inherit, pretrained
from textnn.training.checkpoint import Checkpoint, State
from textnn.training.log import TrainingLog
from textnn.training.mixing import starting_weights, with_fitted_mix
from textnn.training.probe import fit_probe
from textnn.training.process import seeded
from textnn.training.ranks import ALONE, Ranks
from textnn.training.setup import Setup, Trainee
from textnn.training.solver import solve_linear
from textnn.training.tasks import Classification, Labelled, LanguageModelling, Task
from textnn.training.trainer import Trainer
from textnn.training.workers import in_worker, spare_cores

_MOST_TOKENS_A_STEP = 8192  # of a network that a worker trains: larger steps gain more from all the threads


@dataclass(frozen=True)
class _Learned:
    arrays: dict[str, Array]
    state: State | None = None
    """How its trainer ended, if it has one."""
    steps: int = 0


class Fitter:
    """Each part of each phase has its own checkpoint, so on resuming a finished one is only read back."""

    def __init__(self, folder: RunFolder | None, data_digest: str, ranks: Ranks = ALONE) -> None:
        self.folder, self.data_digest, self.ranks = folder, data_digest, ranks
        self.steps = 0
        """Taken by this process."""
        self._log = TrainingLog(folder)
        self._validated: dict[int, State] = {}  # how each part's first fit ended
        for leftover in (folder / CHECKPOINTS).glob(HALF_SAVED) if folder else ():
            leftover.unlink()

    def fit(self, setup: Setup, first: Run | None = None) -> Run:
        """With `first`, the run that was validated, this is the refit, which keeps its epochs and calibration."""
        job = setup.job
        tokenizers = [featurizer.tokenizer for featurizer in setup.featurizers]
        validates = any(part.is_stepped for part in job.config.parts) and first is None and self.ranks.leads
        valid = Corpus(job.splits.valid, tokenizers) if job.splits.valid and validates else None
        for encoder in setup.encoders.values() if first is None and self.ranks.leads else ():
            encoding.encode_ahead(encoder, list(filter(None, (job.splits.train, job.splits.valid, job.splits.test))))
        idle = self.ranks.leaders(_idle_parts(setup, first)) if first else []
        trainees = [trainee for trainee in setup.trainees if trainee.number not in idle]
        fitted = self._fit_parts(trainees, valid, first)
        parts = list((dict(enumerate(first.parts if first else ())) | fitted).values())
        heads = job.heads
        if first is not None:
            heads = [new.calibrated_as(old) for new, old in zip(heads, first.heads, strict=True)]
        fingerprints = budget.most_fingerprints(job.config)
        run = Run(
            parts,
            heads,
            job.columns,
            setup.corpus.rows.lowest_keys(fingerprints),
            self.data_digest,
            setup.corpus.alphabet(),
            job.config.data.max_text_chars,
            Torch(job.config.train.device),
            most_fingerprints=fingerprints,
        )
        if job.earlier is not None:
            run = inherit.with_parents_past(run, job.earlier, first is None and job.config.predict.calibrate)
        return with_fitted_mix(run, job) if first is None and self.ranks.leads else run

    def _fit_parts(self, trainees: list[Trainee], valid: Corpus | None, first: Run | None) -> dict[int, FittedPart]:
        phase = "refit" if first else "fit"

        def learn(some: list[Trainee], log: TrainingLog) -> dict[int, _Learned]:
            return {trainee.number: self._learn(trainee, valid, first, log) for trainee in some}

        shares = _workers_shares(trainees) if self.ranks.size == 1 else []
        shared = {trainee.number for share in shares for trainee in share}
        with ExitStack() as stack:
            results = [stack.enter_context(in_worker(partial(learn, share, TrainingLog(None)))) for share in shares]
            learned = learn([trainee for trainee in trainees if trainee.number not in shared], self._log)
            for result in results:
                learned |= result()
        for number, own in learned.items():
            self.steps += own.steps
            if own.state is not None:
                self._validated.setdefault(number, own.state)
                self._log.record(phase, number, own.state.history)
        self._log.write()
        return {trainee.number: _fitted(trainee, learned[trainee.number], first) for trainee in trainees}

    def _learn(self, trainee: Trainee, valid: Corpus | None, first: Run | None, log: TrainingLog) -> _Learned:
        job, part, corpus = trainee.job, trainee.config, trainee.corpus
        if trainee.encoder is not None:
            return _Learned(_probe(trainee, trainee.encoder, first) if self.ranks.leads else {})
        device = choose_device(part.train.device)
        learned = _Learned({})
        with seeded(job.config.seed + 1_000_003 * trainee.number, device):
            model = build(part.model, trainee.featurizer, logit_count(job.heads))
            if part.is_stepped:
                _start(model, trainee)
                learned = self._train(_task(model.to(device), trainee, valid), trainee, first is not None, log)
                if isinstance(model, FastText):
                    model.untie()
            elif self.ranks.leads and isinstance(model, CountedModel):
                _count(model, trainee)
            elif self.ranks.leads and isinstance(model, Linear):
                _start(model, trainee)
                texts = corpus.encoded(part.model, trainee.featurizer).take(slice(0, len(corpus.rows)))
                solve_linear(model, texts, job.heads, trainee.targets, part.train, job.config.seed)
        return replace(learned, arrays=arrays_of(model, halved=part.train.table_storage != "float32"))

    def _train(self, task: Task, trainee: Trainee, is_refit: bool, log: TrainingLog) -> _Learned:
        part, number, parent = trainee.config, trainee.number, trainee.parent
        phase, first = ("refit", self._validated[number]) if is_refit else ("fit", None)
        checkpoint = Checkpoint(self.folder.checkpoint(phase, number), self.data_digest) if self.folder else None
        pace = parent.pace(part.train, len(trainee.corpus.rows)) if parent else 1.0
        trainer = Trainer(task, part, trainee.job.config.seed, checkpoint, self.ranks, first, pace)
        before = trainer.state.step
        log.follow(trainer, part, number, phase)
        return _Learned({}, trainer.state, trainer.state.step - before)


def _workers_shares(trainees: list[Trainee]) -> list[list[Trainee]]:
    """Each small network but the first is a share, and so are all the counted and solved parts together.

    Those take a worker even if it must share a core, or they would run last, while the other cores idle.
    """
    networks, others = [], []
    for trainee in trainees[1:]:
        part, corpus = trainee.config, trainee.corpus
        if part.train.tensorboard or trainee.encoder or choose_device(part.train.device).type != "cpu":
            continue
        if not part.is_stepped:
            others.append(trainee)
        elif part.train.batch_size * corpus.size <= _MOST_TOKENS_A_STEP * len(corpus.rows):
            networks.append([trainee])
    is_small_classifier = all(trainee.job.heads and not trainee.corpus.rows.is_cached for trainee in trainees)
    cores = spare_cores() if is_small_classifier else 0
    return list(filter(None, [*networks[:cores], others])) if cores else []


def _fitted(trainee: Trainee, learned: _Learned, first: Run | None) -> FittedPart:
    part = trainee.config
    weight = first.parts[trainee.number].weight if first else starting_weights(trainee.job)[trainee.number]
    best_epoch = learned.state.best_epoch if learned.state else None
    model = part.model.model_dump(mode="json")
    fitted = FittedPart(model, trainee.featurizer, learned.arrays, weight, best_epoch, part.train.limits)
    return budget.in_8_bits(fitted) if part.train.table_storage == "int8" else fitted


def _idle_parts(setup: Setup, first: Run) -> list[int]:
    """Those that the refit can leave as they are. New labels change their shape, and a budget counts on one index."""
    if logit_count(setup.job.heads) != logit_count(first.heads) or setup.job.config.train.max_mb:
        return []
    return [number for number, part in enumerate(first.parts) if not part.weight]


def _probe(trainee: Trainee, encoder: Encoder, first: Run | None) -> dict[str, Array]:
    before = (parent.part, parent.label_places) if (parent := trainee.parent) else None
    choices = first.parts[trainee.number].arrays["choices"] if first else None
    return fit_probe(encoder, trainee.corpus.rows, trainee.job.heads, before, choices)


def _count(model: CountedModel, trainee: Trainee) -> None:
    corpus, featurizer = trainee.corpus, trainee.featurizer
    if isinstance(model, NaiveBayes):
        texts, heads = corpus.encoded(trainee.config.model, featurizer), trainee.job.heads
        blocks = texts.blocks(BLOCK_IDS, BLOCK_ROWS)
        before = trainee.parent.bayes_counts() if trainee.parent else None
        model.count(((texts.take(rows), across_heads(trainee.targets, heads, rows)) for rows in blocks), before)
    elif isinstance(model, KneserNey):
        model.count(corpus.running_text(featurizer).ids, corpus.cache("n-grams").folder)
    else:
        assert isinstance(model, ClassLM)
        model.count(corpus.running_text(featurizer).ids)


def _start(model: nn.Module, trainee: Trainee) -> None:
    """Give a network the weights that it does not start at random."""
    if isinstance(model, NetworkLM) and getattr(trainee.config.model, "unigram_bias", False):
        counts = trainee.corpus.running_text(trainee.featurizer).counts + 0.5
        model.bias.detach().copy_(torch.from_numpy(np.log(counts / counts.sum())))
    if trainee.vectors is not None:
        assert isinstance(model.words, Table)
        pretrained.fill(model.words, trainee.featurizer, trainee.vectors)
    if trainee.parent:
        trainee.parent.copy_weights(model)
    elif isinstance(model, FastText):
        model.tie()


def _task(model: nn.Module, trainee: Trainee, valid: Corpus | None) -> Task:
    part, featurizer, heads = trainee.config, trainee.featurizer, trainee.job.heads
    if isinstance(model, NetworkLM):
        text = valid.running_text(featurizer).ids if valid else None
        return LanguageModelling(model, part.train, trainee.corpus.running_text(featurizer), text)
    train = Labelled(trainee.corpus.encoded(part.model, featurizer), trainee.targets)
    held_out = Labelled(valid.encoded(part.model, featurizer), targets_of(valid.rows, heads)) if valid else None
    return Classification(model, part.train, heads, train, held_out)
