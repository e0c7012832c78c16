"""Fitting a run's parts, one after another."""

import numpy as np
from torch import nn

from textnn.config.schema import Part
from textnn.corpus.heads import logit_count
from textnn.models.build import build
from textnn.models.counted import CountedModel
from textnn.models.language.class_lm import ClassLM
from textnn.models.language.kneser_ney import KneserNey
from textnn.models.language.network import NetworkLM
from textnn.models.naive_bayes import NaiveBayes
from textnn.models.table import Table, tables_of
from textnn.ops.devices import choose_device
from textnn.runs.folder import RunFolder
from textnn.runs.run import FittedPart, Run
from textnn.tasks import Task
from textnn.tasks.classification import Classification, Labelled
from textnn.tasks.language import LanguageModelling, as_corpus
from textnn.text.featurizer import Featurizer, Fields
from textnn.training.checkpoint import Checkpoint
from textnn.training.process import seeded
from textnn.training.trainer import Trainer
from textnn.workflows import pretrained, start
from textnn.workflows.log import TrainingLog
from textnn.workflows.prepare import Job
from textnn.workflows.setup import Setup


class Fitter:
    """Each part of each phase has its own checkpoint, so on resuming a finished one is only read back."""

    def __init__(self, folder: RunFolder | None, data_digest: str) -> None:
        self.folder, self.data_digest = folder, data_digest
        self.steps = 0
        """Taken by this process."""
        self._log = TrainingLog(folder)

    def fit(self, setup: Setup, first: Run | None = None) -> Run:
        """With `first`, the run that was validated, this is the refit, which keeps its epochs and calibration."""
        job = setup.job
        parts = [self._fit_part(setup, number, first) for number in range(len(job.config.parts))]
        self._log.write()
        heads = job.heads
        if first is not None:
            heads = [new.calibrated_as(old) for new, old in zip(heads, first.heads, strict=True)]
        return Run(job.config, parts, heads, job.columns, np.unique(setup.rows.keys), self.data_digest)

    def _fit_part(self, setup: Setup, number: int, first: Run | None) -> FittedPart:
        config = setup.job.config
        part, featurizer = config.parts[number], setup.featurizers[number]
        device = choose_device(config.train.device)
        best_epoch = None
        with seeded(config.seed + 1_000_003 * number, device):
            fields = featurizer(setup.texts)
            model = _new_model(setup, number, fields).to(device)
            if not isinstance(model, CountedModel):
                valid = None if first else _validation(setup.job, featurizer)
                best_epoch = self._train(_task(setup, part, model, fields, valid), setup, number, first)
        if config.train.table_storage == "float16":  # so that what is scored is what is saved
            for table in tables_of(model).values():
                table.weight.data = table.weight.data.half().float()
        weight = first.parts[number].weight if first else config.weights[number]
        return FittedPart(featurizer, model.eval().requires_grad_(False), weight, best_epoch, part.train.limits)

    def _train(self, task: Task, setup: Setup, number: int, first: Run | None) -> int:
        config, phase = setup.job.config, "refit" if first else "fit"
        part = config.parts[number]
        checkpoint = Checkpoint(self.folder.checkpoint(phase, number), self.data_digest) if self.folder else None
        trainer = Trainer(task, part, config.seed, checkpoint, first.parts[number].best_epoch if first else None)
        before = trainer.state.step
        self._log.follow(trainer, part, number, phase)
        self.steps += trainer.state.step - before
        return trainer.state.best_epoch


def _new_model(setup: Setup, number: int, fields: Fields) -> nn.Module:
    """A counted model comes back finished, and any other ready for its first step."""
    job = setup.job
    featurizer = setup.featurizers[number]
    vectors = setup.vectors[number]
    config = job.config.parts[number].model
    model = build(config, featurizer, logit_count(job.heads))
    if isinstance(model, NaiveBayes):
        model.count(fields, setup.labels)
    elif isinstance(model, KneserNey | ClassLM):
        model.count(as_corpus(fields.words))
    else:
        if isinstance(model, NetworkLM) and getattr(config, "unigram_bias", False):
            start.start_at_unigrams(model.bias, as_corpus(fields.words).ids)
        if vectors is not None:
            assert isinstance(model.words, Table)
            pretrained.fill(model.words, featurizer, vectors)
        if job.earlier is not None:
            labels = start.label_places(list(job.heads), list(job.earlier.heads))
            start.inherit(model, featurizer, job.earlier.parts[number], labels)
    return model


def _validation(job: Job, featurizer: Featurizer) -> Labelled | None:
    rows = job.splits.valid
    return Labelled(featurizer(rows.tokenize([featurizer.tokenizer])), rows.targets(job.heads)) if rows else None


def _task(setup: Setup, part: Part, model: nn.Module, fields: Fields, valid: Labelled | None) -> Task:
    if isinstance(model, NetworkLM):
        held_out = as_corpus(valid.fields.words) if valid else None
        return LanguageModelling(model, part.train, as_corpus(fields.words), held_out)
    return Classification(model, part.train, setup.job.heads, Labelled(fields, setup.targets), valid)
