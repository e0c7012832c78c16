"""Sharing work among threads that last no longer than one call, so that a fork finds none."""

import os
from collections.abc import Callable, Sequence
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")

_LEAST_CHARACTERS = 20_000  # that are worth a thread's waking
_SHARES = 4  # for each thread, so that all end together
_MOST_TEXTS = 1 << 14  # in a share, since a kernel can't be interrupted


def thread_count() -> int:
    """The cores that this process may use, or fewer if `OMP_NUM_THREADS` says so."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, int(asked)) if asked.isdecimal() and int(asked) else cores


def in_parallel(work: Callable[[A], B], items: Sequence[A]) -> list[B]:
    """`work` on each item, in order. It pays only where the work lets go of the GIL."""
    if len(items) < 2 or (count := thread_count()) < 2:
        return [work(item) for item in items]
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(work, items))


def in_shares(work: Callable[[slice], B], texts: list[str]) -> list[B]:
    """`work` on consecutive slices of the texts, on several threads if there is enough to do."""
    if len(texts) == 1:
        return [work(slice(1))]
    worthwhile = sum(map(len, texts)) // _LEAST_CHARACTERS
    shares = min(worthwhile, _SHARES * thread_count()) if worthwhile > 1 else 1
    step = min(-(-len(texts) // shares), _MOST_TEXTS) or 1
    return in_parallel(work, [slice(first, first + step) for first in range(0, len(texts), step)])
