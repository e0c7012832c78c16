"""Reading and counting need no torch, so a worker does them while this process imports it.

It only saves time. Where it is not used, or fails, the pipeline does the same work, with the same result.
"""

import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from textnn.config.models import features_of
from textnn.config.schema import Config
from textnn.pipeline.recipes import Summary
from textnn.pipeline.request import Request
from textnn.pipeline.resolve import resolve
from textnn.pipeline.workers import can_fork, in_worker
from textnn.runs.folder import Mode
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.threads import thread_count

if TYPE_CHECKING:
    from textnn.corpus.encoded import Corpus
    from textnn.corpus.inputs import Data

_MOST_BYTES = 16 << 20
"""Of the files. A worker shows no bars, and more takes far longer to read than torch to import."""
_MOST_COUNTED_BYTES = 4 << 20
"""Of the rows. The counts of more would take about as long to hand over as the worker saves."""


@dataclass(frozen=True)
class HeadStart:
    started: float
    """By `time.monotonic`."""
    data: "Data"
    summary: Summary
    corpora: Sequence["Corpus"]
    """Of the rows that the worker expects the fit and the refit to learn from."""


def head_start(request: Request, mode: Mode) -> HeadStart | None:
    if not (_has_spare_time() and _needs_only_its_files(request, mode)):
        return None
    with in_worker(partial(_read_and_count, request, time.monotonic())) as result:
        import_module("textnn.pipeline.train")  # and with it torch
        return result()


def _has_spare_time() -> bool:
    """Beside another thread, the worker could inherit the lock on a module that it has to import."""
    return "torch" not in sys.modules and thread_count() > 1 and can_fork() and threading.active_count() == 1


def _needs_only_its_files(request: Request, mode: Mode) -> bool:
    """An earlier run has a say in how the rows are read, and the cache is mapped, not handed over."""
    has_earlier_run = mode == "resume" or request.common.train.init_from or request.common.train.teacher
    return not (has_earlier_run or request.objects or request.data.cache is True)


def _read_and_count(request: Request, started: float) -> HeadStart | None:
    from textnn.data.sources import files_of
    from textnn.pipeline.read import Ancestors, read
    from textnn.pipeline.summary import summary_of

    files = [files_of(source) for source in (*request.data.train, *request.data.valid, *request.data.test)]
    is_rereadable = all(files)  # as a pipe is not
    if not is_rereadable or sum(path.stat().st_size for paths in files for path in paths) > _MOST_BYTES:
        return None
    data = read(request, Ancestors())
    if any(rows is not None and rows.is_cached for rows in (data.train, data.valid, data.test)):
        return None
    summary, corpora = summary_of(data, request, Ancestors()), []
    with progress.quiet(), suppress(TextnnError):  # the pipeline comes to the same notes and errors
        corpora = _counted(data, resolve(request, summary, has_fast_bfloat16=False))
    return HeadStart(started, data, summary, corpora)


def _counted(data: "Data", config: Config) -> list["Corpus"]:
    from textnn.corpus.encoded import Corpus
    from textnn.corpus.examples import Examples
    from textnn.runtime.ngrams import NgramKind
    from textnn.runtime.tokenizer import Tokenizer

    has_pieces = any(part.tokenizer.type in ("bpe", "pretrained") for part in config.parts)
    if has_pieces or data.train.table.nbytes > _MOST_COUNTED_BYTES:
        return []
    splits, tokenizers = data.splits(config.data), [Tokenizer(part.tokenizer) for part in config.parts]
    corpora = [Corpus(splits.train, tokenizers)]
    if config.train.refit and splits.valid:
        corpora.append(Corpus(Examples.join([splits.train, splits.valid]), tokenizers))
    for corpus in corpora:
        for part, by in zip(config.parts, tokenizers, strict=True):
            for bag in features_of(part.model):
                corpus.ngram_counts(by, corpus.ngram_index(by, NgramKind.of(bag), bag.min_count, bag.max_size))
    return corpora
