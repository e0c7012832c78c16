"""The file that `review` writes: the user's own rows, to correct and to train on."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from textnn.config.data import DataConfig
from textnn.config.schema import Config
from textnn.data.carried import Carried, keyed_titles
from textnn.data.formulas import unguarded
from textnn.data.names import REVIEW_COLUMNS, added_by_review, plain, review_prefix
from textnn.data.reader import Reader
from textnn.data.records import Row
from textnn.data.rows import Columns, Source
from textnn.data.sniff import Plan
from textnn.data.write import SEPARATORS, writer
from textnn.runs.folder import CONFIG, RunFolder, portable
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.results import Results
from textnn.runtime.run import Run
from textnn.tools.batches import Wanted, carry
from textnn.tools.review import reader_of

_OF_THE_FORMAT = ("format", "encoding", "separator", "header")
_OF_A_COLUMN = ("tags", "weight", "split.group", "split.column", "split.time")
_OF_ONE_FILE = {"train", "text", "pair", "label", "nested", "on_error", *_OF_THE_FORMAT}
"""The data keys that say nothing of the file that is written."""
_PLAIN_WORD = re.compile(r"(?i)(?!(true|false|null)$)(/|[^\W\d])[\w./-]*")  # which YAML reads as it stands


def write_corrections(
    run: Run, source: Source, config: DataConfig, labelled: bool, fields: Results, whole: bool, path: Path, form: str
) -> list[str]:
    """Writes the rows that `fields` rank, and gives the arguments of `train` that learn from them as the run did.

    The file's labels are those from before `data.label_map`. If it is `whole`, the rows that the map drops
    come last.
    """
    label_map = config.label_map or run.columns.label_map
    unmapped = config.model_copy(update={"label_map": {label: label for label in label_map}})
    with progress.quiet():  # all has been said in the first reading
        reader = reader_of(run, source, unmapped, labelled)
        columns = _names(reader, run)
        rows, titles = _rows(reader, columns, None if whole else set(fields["row"]), form)
    dropped = sorted(rows.keys() - set(fields["row"]))
    numbers = [*fields["row"], *dropped]
    fields = {name: [*fields[name], *[None] * len(dropped)] for name in REVIEW_COLUMNS if name in fields} | {
        "row": numbers
    }
    fields["suggested"] = [_before_the_map(label, label_map) for label in fields["suggested"]]
    prefix = review_prefix(titles)
    of_an_earlier_review = added_by_review(titles)
    titles = {key: title for key, title in titles.items() if key not in of_an_earlier_review}
    labels = columns.label or tuple(f"review_{name}" if name in titles else name for name in _label_names(run))
    blank = {} if labelled else dict.fromkeys(labels)
    ranked = [{key: cell for key, cell in rows[number].items() if key in titles} | blank for number in fields["row"]]
    added = {prefix + name: fields[name] for name in REVIEW_COLUMNS if name in fields}
    with writer(path, form, {name: cells[:1] for name, cells in added.items()}) as write:
        write(Carried(ranked, titles | keyed_titles(blank)), added)
    written = replace(columns, label=labels, label_map=dict(label_map))
    return _train_arguments(run, source, config, labelled, path, written, titles)


def _train_arguments(
    run: Run, source: Source, config: DataConfig, labelled: bool, path: Path, columns: Columns, titles: Collection[str]
) -> list[str]:
    """For the file at `path`, which has these columns among these titles."""
    keys: dict[str, Any] = {"pair" if columns.is_pair else "text": columns.text, "label": columns.label}
    keys |= {"fields": tuple(field.name for field in columns.fields), "label_map": columns.label_map}
    keys |= {"tags": columns.tags, "weight": columns.weight, "label_separator": columns.label_separator}
    saved = _saved_config(run)
    saved_data = saved.data if saved else DataConfig()
    keys = _users_keys(run, saved_data, config, titles) | {key: value for key, value in keys.items() if value}
    if saved and labelled and run.has_true_labels:  # under the same config, only the corrections change the model
        folder = RunFolder.of(run).path
        changes = _arguments({"train": str(path)} | _changes(saved_data, keys))
        return [portable(folder / CONFIG), *changes, "--out", f"{portable(folder)}-corrected"]
    found_unasked = {key for key in ("text", "label") if keys.get(key) == (key,)}
    keys = {key: value for key, value in keys.items() if key not in found_unasked}
    return [str(path), *_arguments(keys), *(_teachers_keys(saved, source, labelled) if saved else [])]


def _before_the_map(label: Any, label_map: Mapping[str, str | None]) -> Any:
    """A label that the map turns into this one."""
    if isinstance(label, list):
        return [_before_the_map(own, label_map) for own in label]
    if label is None or label_map.get(label, label) == label:
        return label
    return next((old for old, new in label_map.items() if new == label), label)


def _saved_config(run: Run) -> Config | None:
    with suppress(TextnnError):  # an imported run has none
        return RunFolder.of(run).read_config()
    return None


def _changes(saved: DataConfig, keys: dict[str, Any]) -> dict[str, Any]:
    """The keys in which the written file differs from the run's own. Those that described only that one are unset."""
    recorded = saved.model_dump() | {f"split.{key}": value for key, value in saved.split.model_dump().items()}
    wanted = dict.fromkeys([*_OF_THE_FORMAT, *_OF_A_COLUMN]) | keys
    found_unasked = {key for key in ("text", "label") if not recorded[key] and wanted.get(key) == (key,)}
    return {key: value for key, value in wanted.items() if value != recorded[key] and key not in found_unasked}


def _teachers_keys(saved: Config, source: Source, labelled: bool) -> list[str]:
    """A student is taught again, on the same texts."""
    if saved.train.teacher:
        has_pool = saved.data.unlabelled or labelled or not isinstance(source, str)
        return ["--teacher", portable(saved.train.teacher), *([] if has_pool else [f"data.unlabelled={source}"])]
    if saved.data.label_names:
        return [f"--encoder={part.model.encoder}" for part in saved.parts if hasattr(part.model, "encoder")][:1]
    return []


def _label_names(run: Run) -> tuple[str, ...]:
    """An imported run has read no columns."""
    return run.columns.label or tuple(head.name for head in run.heads)


def _names(reader: Reader, run: Run) -> Columns:
    """The input's own, or the run's where the input has no header."""
    plan, columns = next(plan for plan in reader.plans if plan.text), reader.columns
    if plan.header.names and not plan.table.fixed:
        return columns
    text = run.columns.text if len(run.columns.text) == len(columns.text) else columns.text
    return replace(columns, text=text, label=_label_names(run)[: len(columns.label)])


def _rows(
    reader: Reader, columns: Columns, numbers: Collection[int] | None, form: str
) -> tuple[dict[int, dict[str, Any]], dict[str, str]]:
    """The rows of these numbers or else all, and the titles of their columns."""
    found: dict[int, dict[str, Any]] = {}
    titles: dict[str, str] = {}
    for plan, group in reader.groups():
        if not (rows := [row for row in group if numbers is None or row[1] in numbers]):
            continue
        as_stored = plan.table.keyed and form == "jsonl"
        carried = carry(plan, [row[4] for row in rows], Wanted("all", form, as_stored))
        renamed = {} if as_stored else _renamed(plan, columns)
        own = {renamed.get(key, key): renamed.get(key, title) for key, title in carried.titles.items()}
        for row, cells in zip(rows, carried.objects(), strict=True):
            found[row[1]] = {renamed.get(key, key): cell for key, cell in cells.items()}
            if not as_stored:
                found[row[1]] |= _as_read(plan, columns, row, form)
            titles |= {key: own.get(key, key) for key in chain(own, found[row[1]]) if key}
    return found, titles


def _texts(plan: Plan, columns: Columns) -> list[tuple[int, str]]:
    """The position and the name of each, but of none where the file lacks some."""
    return list(zip(plan.text, columns.text, strict=True)) if len(plan.text) == len(columns.text) else []


def _renamed(plan: Plan, columns: Columns) -> dict[str, str]:
    """The new key of each column that is read, so that all the files agree. Those that only add labels get none."""
    names = plan.header.names or [f"column_{position}" for position in range(plan.header.width)]
    keys = [*keyed_titles(names), *plan.constant_columns]
    read: list[tuple[Any, str | None]] = [
        *_texts(plan, columns),
        *zip(plan.labels, columns.label, strict=False),
        *((plan.roles.get(role), getattr(columns, role)) for role in ("tags", "weight")),
    ]
    renamed = {}
    for source, name in read:
        if isinstance(source, int) and name:
            renamed[keys[source]] = name
        elif isinstance(source, tuple) and name:
            renamed |= {keys[position]: "" for position in source} | {keys[source[0]]: name}
    return renamed


def _as_read(plan: Plan, columns: Columns, row: Row, form: str) -> dict[str, Any]:
    """The cells that would not read back as they were, if they were only copied."""
    cells, changed = plan.with_constants(row[4]), dict[str, Any]()
    inner = range(plan.header.width - plan.table.inner, plan.header.width)
    for position, name in _texts(plan, columns):
        if isinstance(text := cells[position], str) and (form in SEPARATORS or position not in inner):
            text = unguarded(text) if plan.guarded else text
            changed[name] = f"'{text}" if form in SEPARATORS and unguarded(text) != text else text
    for source, name, labels in zip(plan.labels, columns.label, row[3], strict=False):
        if plan.table.fixed or isinstance(source, tuple):
            changed[name] = next(iter(labels)) if labels and len(labels) == 1 else labels and list(labels)
        elif form in SEPARATORS and isinstance(source, int) and source in inner:
            changed[name] = cells[source]
    return changed


def _users_keys(run: Run, saved: DataConfig, config: DataConfig, titles: Collection[str]) -> dict[str, Any]:
    """The data keys that the run was trained with, and then those of this call."""
    keys: dict[str, Any] = {"label_type": "number"} if all(head.kind == "number" for head in run.heads) else {}
    keys |= saved.model_dump(exclude_defaults=True, exclude=_OF_ONE_FILE | {"split"})
    split = saved.split.model_dump(exclude_defaults=True, exclude={"valid"})  # a recipe sets that share
    keys |= {f"split.{key}": value for key, value in split.items()}
    keys |= config.model_dump(exclude_defaults=True, exclude=_OF_ONE_FILE)
    present = {"", *map(plain, titles)}
    return {key: value for key, value in keys.items() if key not in _OF_A_COLUMN or plain(str(value)) in present}


def _arguments(keys: dict[str, Any]) -> Iterator[str]:
    for key, value in keys.items():
        if isinstance(value, tuple) and len(value) == 1:
            (value,) = value
        is_bare = isinstance(value, str) and _PLAIN_WORD.fullmatch(value)
        yield f"data.{key}={value if is_bare else json.dumps(value, ensure_ascii=False)}"
