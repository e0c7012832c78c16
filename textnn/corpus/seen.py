"""Which rows a run was trained on, itself or through its teacher or its parent."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from textnn.corpus.examples import Examples
from textnn.runtime.ragged import Array
from textnn.runtime.run import Run

_FAIR_SAMPLE = 100


def count_seen(run: Run, rows: Examples) -> int:
    """It is an estimate where the run keeps only its lowest fingerprints, which are a fair sample."""
    share = float(run.trained_on[-1]) / 2**64 if _is_sampled(run) else 1
    return min(len(rows), round(int(_among(run.trained_on, run, rows).sum()) / share))


def was_labelled(run: Run, rows: Examples) -> Array:
    """A mask of the rows that the run is known to have been trained on, with a true label."""
    return _among(np.setdiff1d(run.trained_on, run.taught_on), run, rows)


def may_have_seen(run: Run, rows: Examples, with_label: bool = False) -> Array:
    """A mask of the rows. `with_label` passes over those that the run met only in a teacher's pool.

    Rows beyond a run's sample of fingerprints count as seen, unless enough others show that these rows are new to it.
    """
    seen = was_labelled(run, rows) if with_label else _among(run.trained_on, run, rows)
    if not _is_sampled(run):
        return seen
    unknown = np.any([rows.keys(version) > run.trained_on[-1] for version in run.fingerprint_versions], axis=0)
    return seen if np.count_nonzero(~unknown) >= _FAIR_SAMPLE and not seen.any() else seen | unknown


def share_among(run: Run, rows: Examples) -> float:
    """The share of the run's labelled training texts that are among these rows."""
    labelled = np.setdiff1d(run.trained_on, run.taught_on)
    keys = np.concatenate([rows.keys(version) for version in run.fingerprint_versions])
    return float(np.isin(labelled, keys).mean()) if len(labelled) else 1.0


def with_ancestors(run: Run, ancestors: Sequence[Run]) -> Run:
    """What a teacher or a parent has seen has reached the run too."""
    family = [run, *ancestors]
    most = min(member.most_fingerprints for member in family if member is run or _is_sampled(member))
    seen = np.unique(np.concatenate([member.trained_on for member in family]))[:most]
    labelled = np.concatenate([np.setdiff1d(member.trained_on, member.taught_on) for member in family])
    versions = {version for member in family if len(member.trained_on) for version in member.fingerprint_versions}
    return replace(
        run,
        trained_on=seen,
        taught_on=np.setdiff1d(seen, labelled),
        most_fingerprints=most,
        fingerprint_versions=tuple(sorted(versions)),
    )


def _is_sampled(run: Run) -> bool:
    return len(run.trained_on) >= run.most_fingerprints


def _among(ordered: Array, run: Run, rows: Examples) -> Array:
    found = np.zeros(len(rows), bool)
    for keys in map(rows.keys, run.fingerprint_versions if len(ordered) else []):
        found |= ordered.take(ordered.searchsorted(keys), mode="clip") == keys
    return found
