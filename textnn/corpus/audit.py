"""What is in the data, and what is wrong with it. An audit keeps a few numbers for each row, and no text."""

import html
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textnn.config.data import DataConfig
from textnn.corpus.examples import SPLIT_CODES, TRAIN, label_columns
from textnn.corpus.fingerprints import fingerprints
from textnn.corpus.spool import Sorter, changes
from textnn.corpus.targets import are_measurements
from textnn.data.arrays import as_numpy, numbers, strings
from textnn.data.labels import SEPARATORS
from textnn.data.survey import is_number
from textnn.runtime.amounts import MISSING
from textnn.runtime.progress import counted, listing
from textnn.runtime.ragged import Array, Ragged, offsets_of

SAMPLED_LINES = 2_000
_STRAY_ENTITIES = 0.001
"""Up to this share of texts, they are more likely to be about HTML than to be escaped by mistake."""
_MOST_UNKNOWN = 0.25
_JOINERS, _FREE_PARTS = SEPARATORS + "#+/& ", 0.75
_ENTITY = r"&(?:#[0-9]{2,7}|#[xX][0-9a-fA-F]{2,6}|[a-zA-Z][a-zA-Z0-9]{1,9});"
_ROWS_A_LABEL = 3
_LABELS_IN_LINES = [  # where, how it is set off, and how many values must cover what share of the lines
    ("start", r"""^["']?(\w[\w.-]{0,30})["']? *[\t,;|:#@]""", 100, 0.8),
    ("end", r"""[\t,;|:#@] *["']?([\w.-]{0,30}\w)["']?$""", 100, 0.8),
    ("start", r"^([-+]?\d+|\w+) ", 5, 0.99),
    ("end", r" ([-+]?\d+|\w+)$", 5, 0.99),
]


@dataclass(frozen=True)
class Repeats:
    """Texts that occur more than once. Empty texts don't count."""

    duplicates: int
    """Training rows whose text is in an earlier training row."""
    conflicts: int
    """Distinct training texts that are labelled in more than one way."""
    conflict_example: str | None
    overlap: dict[str, int]
    """For "valid" and "test": its rows whose text is also in training."""


class Audit:
    """`names` are the label columns. `scratch` takes what outgrows memory."""

    def __init__(self, names: Sequence[str], scratch: Path | None, config: DataConfig) -> None:
        self.rows: Counter[str] = Counter()
        self.empty: Counter[str] = Counter()
        self.unlabelled: Counter[str] = Counter()
        """Rows with no label in any column."""
        self.labels: dict[tuple[str, int], Counter[str]] = defaultdict(Counter)
        """For each split and label column, the rows of each label."""
        self.multi_label: set[int] = set()
        """The label columns in which some row has several labels, or says that none applies."""
        self._entities: Counter[str] = Counter()
        """The rows that hold HTML entities, by their first."""
        self._columns, self._config = names, config
        self._sources: dict[str, int] = {}
        self._texts = Sorter(scratch)

    def add(self, table: pa.Table, split: str) -> None:
        for name, part in by_split(table, split):
            for rows in part.to_batches():
                self._add(rows, name)

    def _add(self, rows: pa.RecordBatch, split: str) -> None:
        filled = as_numpy(pc.utf8_length(pc.utf8_trim_whitespace(rows["text"]))) > 0
        columns = label_columns(rows)
        labels = np.zeros((len(rows), len(columns)), np.uint64)  # a hash of each set of names, or 0 if it is missing
        for column, name in enumerate(columns):
            soft = f"soft_{name}" in rows.column_names
            labels[:, column] = self._count_labels(column, rows[name], split, soft)
        self.rows[split] += len(rows)
        self._entities += _first_entities(rows["text"]) if columns else Counter()
        self.empty[split] += int((~filled).sum())
        if columns:
            self.unlabelled[split] += int((~labels.any(axis=1)).sum())
        names = rows["source"]
        places = [self._sources.setdefault(name, len(self._sources)) for name in names.dictionary.to_pylist()]
        sources = np.array(places, np.int32)[np.asarray(as_numpy(names.indices), np.intp)]
        splits = np.full(len(rows), SPLIT_CODES[split], np.int8)
        self._texts.add(*(c[filled] for c in (as_numpy(rows["key"]), splits, labels, sources, as_numpy(rows["line"]))))

    def repeats(self) -> Repeats:
        duplicates = conflicts = 0
        example, overlap = None, {"valid": 0, "test": 0}
        for keys, splits, labels, sources, lines in self._texts:
            training = splits == TRAIN
            trained = keys[training]
            duplicates += int((~changes(trained)).sum())
            for name in overlap:
                held_out = keys[splits == SPLIT_CODES[name]]
                overlap[name] += int((trained.searchsorted(held_out) < trained.searchsorted(held_out, "right")).sum())
            conflicting = _conflicts(trained, labels[training])
            conflicts += len(conflicting)
            if len(conflicting) and example is None:
                rows = np.flatnonzero((keys == conflicting[0]) & training & labels.any(axis=1))
                example = self._places(labels[rows], sources[rows], lines[rows])
        return Repeats(duplicates, conflicts, example, overlap)

    def classes(self) -> dict[int, Counter[str]]:
        """The training labels of each column that holds classes. Values need neither recur nor agree."""
        columns = [] if self._config.label_type == "number" else range(len(self._columns))
        counts = {column: self.labels["train", column] for column in columns}
        return {column: rows for column, rows in counts.items() if not are_measurements(rows, rows.total())}

    def warnings(self) -> list[str]:
        """What a user should know before training on these rows."""
        warnings = []
        if empty := self.empty.total():
            warnings.append(f"{_rows_have(empty)} an empty text")
        if unlabelled := self.unlabelled.total():
            warnings.append(f"{_rows_have(unlabelled)} no label, and will be left out")
        warnings += _entity_warnings(self._entities, self.rows.total())
        classes = self.classes()
        for column, counts in classes.items():
            warnings += self._label_warnings(column, counts)
        if self._columns:
            repeats = self.repeats()
            if repeats.conflicts and classes:
                texts = counted(repeats.conflicts, "text")
                warnings.append(f"conflicting labels for {texts}, such as at {repeats.conflict_example}")
            for split, word in (("valid", "validation"), ("test", "test")):
                if count := repeats.overlap[split]:
                    warnings.append(
                        f"the training data holds the text of {count:,} of the "
                        f"{counted(self.rows[split], f'{word} row')}, which flatters the {word} scores"
                    )
        return warnings

    def _count_labels(self, column: int, lists: pa.Array, split: str, soft: bool) -> Array:
        """Of soft labels only the likeliest counts."""
        encoded = lists.flatten().dictionary_encode()
        labels = Ragged(as_numpy(encoded.indices), offsets_of(np.diff(as_numpy(lists.offsets))))
        labels = labels.keep(labels.positions == 0) if soft else labels
        counts = labels.counts(len(encoded.dictionary)).tolist()
        self.labels[split, column].update(dict(zip(encoded.dictionary.to_pylist(), counts, strict=True)))
        hashes = as_numpy(lists.is_valid().cast(pa.uint64())).copy()
        if (labels.lengths != hashes).any():
            self.multi_label.add(column)
        np.add.at(hashes, labels.owners, fingerprints(encoded.dictionary)[labels.ids])
        return hashes

    def _label_warnings(self, column: int, counts: Counter[str]) -> Iterator[str]:
        where = f" in {self._columns[column]}" if len(self._columns) > 1 else ""
        spellings = defaultdict(list)
        for name in sorted(counts):
            spellings[unicodedata.normalize("NFKC", name).casefold().rstrip(".")].append(name)
        if variants := [" / ".join(names) for names in spellings.values() if len(names) > 1]:
            yield f"labels{where} that differ only in case or form are kept apart: {listing(variants)}"
        if (gaps := [name for name in counts if MISSING.fullmatch(name)]) and sum(map(is_number, counts)) > 1:
            yield f"among numbers{where}, these are labels too: {listing(gaps)}. For no label, empty the cell"
        if self._config.label_separator is None and self._config.label_type != "single":
            yield from _joined_warnings(list(counts), where)
        if single := sorted(name for name, count in counts.items() if count == 1):
            labels = counted(len(single), "label")
            yield f"{labels}{where} with only one example, which stays in training: {listing(single)}"

    def _places(self, labels: Array, sources: Array, lines: Array) -> str:
        """Where one text first has each of two labellings."""
        other = (labels != labels[0]).any(axis=1).argmax()
        source, other_source = (list(self._sources)[sources[row]] for row in (0, other))
        line, other_line = lines[0], lines[other]
        if source == other_source:
            return f"{source}, lines {line} and {other_line}"
        return f"{source}, line {line} and {other_source}, line {other_line}"


def by_split(table: pa.Table, split: str) -> list[tuple[str, pa.Table]]:
    """The rows of each side that `data.split.column` names, or else all of them under the given name."""
    if "split" not in table.column_names:
        return [(split, table)]
    return [(name, table.filter(numbers(as_numpy(table["split"]) == code))) for name, code in SPLIT_CODES.items()]


def corpus_warnings(lines: Sequence[str]) -> list[str]:
    """What a user should know before training a language model, from a sample of its lines."""
    lines, warnings = [line.strip() for line in lines], []
    if sum(line.startswith("<s>") or line.endswith("</s>") for line in lines) > len(lines) / 2:
        warnings.append(
            "the lines are wrapped in <s> and </s>, which count as words that are easy to predict, and so flatter "
            "the perplexity. Remove them: the ends of lines are marked without them"
        )
    warnings += _entity_warnings(_first_entities(strings(lines)), len(lines), f" of a sample of {len(lines):,}")
    for edge, pattern, most, share in _LABELS_IN_LINES:
        values = Counter(match[1] for line in lines if (match := re.search(pattern, line[:80] + " " + line[-80:])))
        common = {value: count for value, count in values.most_common(most) if count >= _ROWS_A_LABEL}
        if len(common) > 1 and sum(common.values()) >= share * len(lines):
            warnings.append(
                f"this text looks labelled: its lines {edge} with one of {listing(sorted(common))}. For a classifier, "
                "save it as a table of text and label, or set data.separator. It is read for a language model"
            )
            break
    return warnings


def unknown_words_warnings(share: float) -> list[str]:
    """`share` is of the tokens in held-out text."""
    advice = "Give more text, lower tokenizer.min_count, or set tokenizer.type to bpe or character"
    warning = f"{share:.0%} of the words are unknown, so perplexity means little. {advice}"
    return [warning] if share > _MOST_UNKNOWN else []


def _first_entities(texts: pa.Array) -> Counter[str]:
    """The first HTML entity of each text that has one."""
    found = pc.extract_regex(texts, f"(?P<entity>{_ENTITY})").flatten()[0].drop_null().to_pylist()
    return Counter(entity for entity in found if not html.unescape(entity).endswith(";"))


def _entity_warnings(entities: Counter[str], texts: int, among: str = "") -> list[str]:
    if entities.total() <= _STRAY_ENTITIES * texts:
        return []
    examples = listing((entity for entity, _ in entities.most_common(3)))
    return [
        f"HTML entities, such as {examples}, are in {counted(entities.total(), 'text')}{among}. They are read as they "
        "are written, so decode them first, as Python's html.unescape does, unless new texts will have them too"
    ]


def _joined_warnings(names: list[str], where: str) -> list[str]:
    if trailing := [name for name in names if len(name) > 1 and name[-1] in SEPARATORS]:
        fix = f"data.label_separator='{trailing[0][-1]}'"
        return [f"labels{where} end in a separator: {listing(map(repr, trailing))}. To drop it, set {fix}"]
    for separator in _JOINERS:
        if _joins_labels(separator, names):
            examples = listing((name for name in names if separator in name), 3)
            value = "\"' '\"" if separator == " " else f"'{separator}'"
            return [f"labels{where} look joined: {examples}. If a row has several, set data.label_separator={value}"]
    return []


def _joins_labels(separator: str, names: list[str]) -> bool:
    """A part that also occurs alone, or both first and later, is a label, as is one that is joined to several."""
    joined = [[part.strip() for part in name.split(separator)] for name in names if separator in name]
    joined = [parts for parts in joined if all(parts)]
    uses = Counter(part for parts in joined for part in parts)
    first, later = {parts[0] for parts in joined}, {part for parts in joined for part in parts[1:]}
    labels = (first & later) | (uses.keys() & set(names))
    if separator == "#":
        return bool(labels)
    free = labels | {part for part, count in uses.items() if count > 1}
    only_modified = len(free - labels) == 1 and all(parts[0] not in labels for parts in joined)  # as by "very"
    return bool(labels) and len(free) > 1 and len(free) >= _FREE_PARTS * len(uses) and not only_modified


def _conflicts(keys: Array, labels: Array) -> Array:
    """Which of these sorted texts have two different sets of labels in one column."""
    conflicting = [keys[:0]]
    for column in labels.T:
        texts, given = keys[column != 0], column[column != 0]
        conflicting.append(texts[1:][(texts[1:] == texts[:-1]) & (given[1:] != given[:-1])])
    return np.unique(np.concatenate(conflicting))


def _rows_have(count: int) -> str:
    return f"{counted(count, 'row')} {'has' if count == 1 else 'have'}"
