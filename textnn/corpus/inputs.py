"""The one road from sources to checked rows, for training and for scoring."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, repeat
from pathlib import Path

import numpy as np

from textnn.config.conventions import CURRENT, Conventions
from textnn.config.data import DataConfig
from textnn.corpus.audit import SAMPLED_LINES, Audit, corpus_warnings, unknown_words_warnings
from textnn.corpus.examples import Examples
from textnn.corpus.reading import read_examples, with_label_type_of
from textnn.corpus.splits import Splits, split
from textnn.corpus.targets import is_continuous
from textnn.data.names import LABEL, plain
from textnn.data.rows import Columns, InMemory, NoLabels, Purpose, Source, SplitName
from textnn.data.sources import rereadable
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.features import Featurizer
from textnn.runtime.files import FINGERPRINT_VERSION
from textnn.runtime.run import Run
from textnn.runtime.vocabulary import UNKNOWN

_ROWS_TO_KNOW_AN_ID, _DISTINCT_AS_IDS = 50, 0.9


@dataclass(frozen=True)
class Data:
    """All that the config names, before any rows are held out."""

    columns: Columns
    train: Examples
    valid: Examples | None
    test: Examples | None
    config: DataConfig
    unlabelled: Sequence[Source]

    spare: Examples | None = None
    """The rows of `data.train` that have no label, where those are of use."""

    @cached_property
    def pool(self) -> Examples | None:
        """Those, and `data.unlabelled`. That is read as `predict` reads, since its file need not be like the others."""
        pieces = [self.spare] if self.spare else []
        if self.unlabelled:
            shared = self.config.model_dump(include={"encoding", "on_error", "max_text_chars", "cache"})
            pieces.append(read_examples(self.unlabelled, DataConfig(**shared), "predict", self.columns, "test")[1])
        if not pieces:
            return None
        rows = Examples.join(pieces)
        texts = (text for piece in rows.pieces("Checking") for text in piece.table["text"].to_pylist())
        filled = np.fromiter((bool(text.strip()) for text in texts), bool)
        if not filled.any() and (self.unlabelled or not self.train):
            key = "data.unlabelled" if self.unlabelled else "data.train"
            raise TextnnError(f"{key} is empty: all its texts are blank. Give other texts.")
        return rows.where(filled) or None

    def splits(self, config: DataConfig, fingerprint_version: int = FINGERPRINT_VERSION) -> Splits:
        if not self.train:
            return Splits(self.train, self.valid, self.test)
        return split(self.train, self.valid, self.test, config, fingerprint_version)


def as_source(data: object) -> Source:
    if isinstance(data, str | os.PathLike):
        return data if isinstance(data, str) else str(Path(data))
    return InMemory(f"the {type(data).__name__}", data)


def sources_of(config: DataConfig, objects: Mapping[str, object] = {}) -> dict[SplitName, Sequence[Source]]:
    """Of training, and then of the other splits that have any. `objects` are rows in memory."""
    named: dict[SplitName, Sequence[Source]] = {"train": config.train, "valid": config.valid, "test": config.test}
    named |= {name: [as_source(objects[name])] for name in named if name in objects}
    return {name: sources for name, sources in named.items() if sources or name == "train"}


def read_data(
    config: DataConfig,
    purpose: Purpose,
    objects: Mapping[str, object] = {},
    earlier: Run | None = None,
    conventions: Conventions = CURRENT,
    has_teacher: bool = False,
) -> Data:
    """As an `earlier` run read its files, wherever these allow it. Held-out rows are read as the training rows are.

    With a teacher or `data.label_names`, some or all of the training rows may lack labels.
    """
    sources, splits = sources_of(config, objects), dict[SplitName, Examples]()
    known = (
        [head.labels for head in earlier.heads] if earlier else [list(config.label_names)] * bool(config.label_names)
    )
    inherited = earlier.columns if earlier and conventions.minds_ancestors else None
    uses_texts = bool(known and (has_teacher or config.label_names) and conventions.minds_ancestors)
    config = config if conventions.tidies else config.model_copy(update={"tidy": False})
    if earlier and config.label_type == "auto" and inherited:
        config = with_label_type_of(earlier, config)
    if uses_texts:
        columns, rows = _partly_labelled(sources.pop("train"), config, inherited, known)
        train, spare = _parted(rows, len(columns.label))
    else:
        (columns, train), spare = read_examples(sources.pop("train"), config, purpose, inherited, known=known), None
    splits["train"], purpose = train, "classify" if columns.label else "language"
    known = [[*old, *new.names] for old, new in zip(chain(known, repeat(())), train.labels(), strict=False)]
    weighted = config if config.weight is not None else config.model_copy(update={"weight": columns.weight})
    for name, given in sources.items():
        splits[name] = read_examples(given, weighted, purpose, columns, name, known)[1]
    identities = [(name, rows.identity) for name, rows in splits.items()] if train.is_cached else []
    warnings = train.cache.at("audit", *identities).value(lambda: _audit(splits, columns, config)) if train else []
    for name, rows in splits.items():
        splits[name] = rows.labelled()
        if rows and not splits[name]:
            raise TextnnError(f"no row of data.{name} has a label. Check data.label.")
    if conventions.drops_weightless_rows:
        splits["train"] = _weighty(splits["train"])
    if config.label_type != "number" and train and not config.label_names:
        _check_labels(columns.label, splits["train"], config)
    for warning in warnings:
        progress.warn(warning)
    pool = [as_source(objects["unlabelled"])] if "unlabelled" in objects else config.unlabelled
    return Data(columns, splits["train"], splits.get("valid"), splits.get("test"), config, pool, spare)


def _partly_labelled(
    sources: Sequence[Source], config: DataConfig, inherited: Columns | None, known: Sequence[Sequence[str]]
) -> tuple[Columns, Examples]:
    """A column that is not named as the label's, and holds none of the known ones, is some other column."""
    sources = [rereadable(source, config) if isinstance(source, str) else source for source in sources]
    names = inherited.label if inherited else ("label",)
    with suppress(*[NoLabels] * (not config.label)):
        with progress.quiet():
            columns, rows = read_examples(sources, config, "detect", inherited, known=known)
        is_named = config.label or any(plain(name) in LABEL or name in names for name in columns.label)
        is_known = any(set(own.names) & set(labels) for own, labels in zip(rows.labels(), known, strict=False))
        if columns.label and (is_named or is_known):
            return read_examples(sources, config, "classify", inherited, known=known)
    columns, rows = read_examples(sources, config, "predict", inherited, "test")
    if not inherited and columns.fields:
        raise TextnnError("data.fields needs rows with labels to learn from. Remove it.")
    return replace(inherited or columns, label=names), rows


def _parted(rows: Examples, columns: int) -> tuple[Examples, Examples | None]:
    """Those with a label, and the others."""
    has_label = np.any([np.zeros(len(rows), bool), *rows.is_labelled()], axis=0)
    spare = rows.where(~has_label).without_labels() or None
    if spare and not has_label.any():
        return Examples(spare.table.slice(0, 0)).with_labels(*[[]] * columns), spare
    return rows.where(has_label), spare


def read_to_score(
    run: Run, sources: Sequence[Source], config: DataConfig, extra: Mapping[str, tuple[str, str | int]] = {}
) -> Examples:
    """New rows, found by the run's column names, with their labels spelt as the run's."""
    purpose: Purpose = "score" if run.heads else "language"
    config = with_label_type_of(run, config)
    _, rows = read_examples(sources, config, purpose, run.columns, "test", [head.labels for head in run.heads], extra)
    labelled = rows.labelled()
    if not labelled:
        raise TextnnError("no row has a label, so there is nothing to score. Check data.label.")
    if len(labelled) < len(rows):
        progress.warn(f"left out {progress.counted(len(rows) - len(labelled), 'row')} with no label")
    return labelled


def _weighty(rows: Examples) -> Examples:
    """A row of weight 0 must not shape even the vocabulary, the split or a number's scale."""
    weights = rows.row_weights()
    if weights is None or weights.all():
        return rows
    if not weights.any():
        raise TextnnError("every training row has a weight of 0. Check data.weight.")
    progress.note(f"Left out {progress.counted(int((weights == 0).sum()), 'row')} of weight 0")
    return rows.where(weights > 0)


def warn_of_unknown_words(rows: Examples, featurizer: Featurizer) -> None:
    ids = featurizer.vocabulary.encode(featurizer.tokenizer(_sample(rows))).ids
    for warning in unknown_words_warnings(np.count_nonzero(ids == UNKNOWN) / max(len(ids), 1)):
        progress.warn(warning)


def _sample(rows: Examples) -> list[str]:
    return rows.texts_at(np.arange(0, len(rows), 1 + len(rows) // SAMPLED_LINES))


def _audit(splits: dict[SplitName, Examples], columns: Columns, config: DataConfig) -> list[str]:
    train = splits["train"]
    if not columns.label:
        return corpus_warnings(_sample(train))
    audit = Audit(columns.label, train.cache.folder, config)
    for name, rows in splits.items():
        for piece in rows.pieces("Checking"):
            audit.add(piece.table, name)
            if rows.is_cached:
                for column, counts in audit.classes().items():
                    _check_count(columns.label[column], len(counts), config)  # before ids fill memory
    return audit.warnings()


def _check_labels(names: Sequence[str], rows: Examples, config: DataConfig) -> None:
    """Refuse a column that no classifier could learn."""
    for name, column, labelled in zip(names, rows.labels(), rows.is_labelled(), strict=True):
        labels, distinct = column.labels, len(column.names)
        filled = int(np.count_nonzero(labels.lengths))
        if distinct < (1 if filled < labelled.sum() or labels.weights is not None else 2):
            found = f"only one label, {column.names[0]!r:.60}" if distinct else "no labels"
            raise TextnnError(f"the column {name!r} has {found}. A classifier needs two: check data.label.")
        if is_continuous(column):
            continue
        if filled >= _ROWS_TO_KNOW_AN_ID and distinct > _DISTINCT_AS_IDS * len(labels.ids):
            raise TextnnError(
                f"the column {name!r} has {distinct:,} distinct values in {filled:,} rows, so it looks like an id. "
                "Name the label column with data.label, or set data.label_type=number if it is a measurement."
            )
        _check_count(name, distinct, config)


def _check_count(name: str, distinct: int, config: DataConfig) -> None:
    if distinct > config.max_labels:
        raise TextnnError(
            f"the column {name!r} has at least {distinct:,} labels, over the limit of {config.max_labels:,}. "
            "Check data.label, or raise data.max_labels."
        )
