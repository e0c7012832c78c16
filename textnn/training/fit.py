"""Fitting a run's parts, one after another."""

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
from textnn.runs.folder import RunFolder
from textnn.runs.format import Torch
from textnn.runtime.heads import logit_count
from textnn.runtime.ragged import Array
from textnn.runtime.run import FittedPart, Run
from textnn.training import budget, encoding, pretrained, start
from textnn.training.checkpoint import Checkpoint
from textnn.training.log import TrainingLog
from textnn.training.mixing import starting_weights, with_fitted_mix
from textnn.training.process import seeded
from textnn.training.ranks import ALONE, Ranks
from textnn.training.setup import Setup
from textnn.training.solver import solve_linear
from textnn.training.tasks import Classification, Labelled, LanguageModelling, Task
from textnn.training.trainer import Trainer


class Fitter:
    """Each part of each phase has its own checkpoint, so on resuming a finished one is only read back."""

    def __init__(self, folder: RunFolder | None, data_digest: str, ranks: Ranks = ALONE) -> None:
        self.folder, self.data_digest, self.ranks = folder, data_digest, ranks
        self.steps = 0
        """Taken by this process."""
        self._log = TrainingLog(folder)

    def fit(self, setup: Setup, first: Run | None = None) -> Run:
        """With `first`, the run that was validated, this is the refit, which keeps its epochs and calibration."""
        job = setup.job
        tokenizers = [featurizer.tokenizer for featurizer in setup.featurizers]
        validates = any(part.is_stepped for part in job.config.parts) and first is None and self.ranks.leads
        valid = Corpus(job.splits.valid, tokenizers) if job.splits.valid and validates else None
        for encoder in setup.encoders.values() if first is None and self.ranks.leads else ():
            encoding.encode_ahead(encoder, list(filter(None, (job.splits.train, job.splits.valid, job.splits.test))))
        idle = self.ranks.leaders(_idle_parts(setup, first)) if first else []
        parts = [
            first.parts[number] if first and number in idle else self._fit_part(setup, number, valid, first)
            for number in range(len(job.config.parts))
        ]
        self._log.write()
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
        return with_fitted_mix(run, job) if first is None and self.ranks.leads else run

    def _fit_part(self, setup: Setup, number: int, valid: Corpus | None, first: Run | None) -> FittedPart:
        config = setup.job.config
        part, featurizer = config.parts[number], setup.featurizers[number]
        if number in setup.encoders:
            arrays, best_epoch = _probe(setup, number, first) if self.ranks.leads else {}, None
        else:
            arrays, best_epoch = self._fit_module(setup, number, valid, first)
        weight = first.parts[number].weight if first else starting_weights(setup.job)[number]
        model = part.model.model_dump(mode="json")
        fitted = FittedPart(model, featurizer, arrays, weight, best_epoch, part.train.limits)
        return budget.in_8_bits(fitted) if config.train.table_storage == "int8" else fitted

    def _fit_module(
        self, setup: Setup, number: int, valid: Corpus | None, first: Run | None
    ) -> tuple[dict[str, Array], int | None]:
        config = setup.job.config
        part, featurizer = config.parts[number], setup.featurizers[number]
        device = choose_device(config.train.device)
        best_epoch = None
        with seeded(config.seed + 1_000_003 * number, device):
            model = build(part.model, featurizer, logit_count(setup.job.heads))
            if part.is_stepped:
                _start(model, setup, number)
                task = _task(model.to(device), setup, number, valid)
                best_epoch = self._train(task, setup, number, first)
                if isinstance(model, FastText):
                    model.untie()
            elif self.ranks.leads and isinstance(model, CountedModel):
                _count(model, setup, number)
            elif self.ranks.leads and isinstance(model, Linear):
                _start(model, setup, number)
                texts = setup.corpus.encoded(part.model, featurizer).take(slice(0, len(setup.corpus.rows)))
                solve_linear(model, texts, setup.job.heads, setup.targets, part.train, config.seed)
        return arrays_of(model, halved=config.train.table_storage != "float32"), best_epoch

    def _train(self, task: Task, setup: Setup, number: int, first: Run | None) -> int:
        config, phase = setup.job.config, "refit" if first else "fit"
        part = config.parts[number]
        checkpoint = Checkpoint(self.folder.checkpoint(phase, number), self.data_digest) if self.folder else None
        last_epoch = first.parts[number].best_epoch if first else None
        trainer = Trainer(task, part, config.seed, checkpoint, self.ranks, last_epoch)
        before = trainer.state.step
        self._log.follow(trainer, part, number, phase)
        self.steps += trainer.state.step - before
        return trainer.state.best_epoch


def _idle_parts(setup: Setup, first: Run) -> list[int]:
    """Those that the refit can leave as they are. New labels change their shape, and a budget counts on one index."""
    if logit_count(setup.job.heads) != logit_count(first.heads) or setup.job.config.train.max_mb:
        return []
    return [number for number, part in enumerate(first.parts) if not part.weight]


def _probe(setup: Setup, number: int, first: Run | None) -> dict[str, Array]:
    job, before = setup.job, None
    if job.earlier is not None:
        before = job.earlier.parts[number], start.label_places(list(job.heads), list(job.earlier.heads))
    choices = first.parts[number].arrays["choices"] if first else None
    return encoding.fit_probe(setup.encoders[number], setup.corpus.rows, job.heads, before, choices)


def _count(model: CountedModel, setup: Setup, number: int) -> None:
    featurizer = setup.featurizers[number]
    if isinstance(model, NaiveBayes):
        texts = setup.corpus.encoded(setup.job.config.parts[number].model, featurizer)
        blocks = texts.blocks(BLOCK_IDS, BLOCK_ROWS)
        model.count((texts.take(rows), across_heads(setup.targets, setup.job.heads, rows)) for rows in blocks)
    elif isinstance(model, KneserNey):
        model.count(setup.corpus.running_text(featurizer).ids, setup.corpus.cache("n-grams").folder)
    else:
        assert isinstance(model, ClassLM)
        model.count(setup.corpus.running_text(featurizer).ids)


def _start(model: nn.Module, setup: Setup, number: int) -> None:
    """Give a network the weights that it does not start at random."""
    job, featurizer, vectors = setup.job, setup.featurizers[number], setup.vectors[number]
    if isinstance(model, NetworkLM) and getattr(job.config.parts[number].model, "unigram_bias", False):
        start.start_at_unigrams(model.bias, setup.corpus.running_text(featurizer).counts)
    if isinstance(model, FastText) and job.earlier is None:
        model.tie()
    if vectors is not None:
        assert isinstance(model.words, Table)
        pretrained.fill(model.words, featurizer, vectors)
    if job.earlier is not None:
        labels = start.label_places(list(job.heads), list(job.earlier.heads))
        start.inherit(model, featurizer, job.earlier.parts[number], labels)


def _task(model: nn.Module, setup: Setup, number: int, valid: Corpus | None) -> Task:
    part, featurizer, heads = setup.job.config.parts[number], setup.featurizers[number], setup.job.heads
    if isinstance(model, NetworkLM):
        text = valid.running_text(featurizer).ids if valid else None
        return LanguageModelling(model, part.train, setup.corpus.running_text(featurizer), text)
    train = Labelled(setup.corpus.encoded(part.model, featurizer), setup.targets)
    held_out = Labelled(valid.encoded(part.model, featurizer), targets_of(valid.rows, heads)) if valid else None
    return Classification(model, part.train, heads, train, held_out)
