"""A sweep's search space, and Optuna's choice of the next point in it."""

import json
import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import product
from typing import Any

from textnn.config import keys
from textnn.config.loading import Settings
from textnn.config.schema import Config, Range
from textnn.pipeline.request import config_of
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError

_FIXED = ("seed", "sweep", "data.split", "data.valid", "data.test", "data.label", "train.metric")
_DEFAULT_TRIALS = 20


@dataclass(frozen=True)
class Trial:
    number: int
    values: Settings
    """The dotted keys that it overrides."""
    scores: list[float]
    """The validation metric, for each seed and fold."""
    seconds: float
    error: str | None = None

    def as_json(self) -> dict[str, Any]:
        return {**asdict(self), "mean": self.mean, "spread": self.spread}

    @property
    def mean(self) -> float | None:
        return None if self.error else sum(self.scores) / len(self.scores)

    @property
    def spread(self) -> float | None:
        """The sample standard deviation."""
        return None if self.error or len(self.scores) < 2 else statistics.stdev(self.scores)


def config_at(settings: Settings, values: Settings, where: str) -> Config:
    with progress.quiet():
        return config_of(settings, values, where)


def check_space(config: Config, settings: Settings, where: str) -> None:
    """Every value must make a valid config, alone or together with some values of the other keys."""
    sweep = config.sweep
    if not sweep.space and not sweep.folds and sweep.seeds == 1:
        raise TextnnError(
            f"{where}: sweep.space is empty. Give it a dotted key and its values, or set sweep.folds to cross-validate."
        )
    fixed = _FIXED if config.data.valid else (*_FIXED, "data.train")
    ends = {key: [own.low, own.high] if isinstance(own, Range) else own for key, own in sweep.space.items()}
    for key, own in sweep.space.items():
        if any(key == other or key.startswith(f"{other}.") for other in fixed):
            raise TextnnError(
                f"{where}: trials that differ in {key} can't be ranked. Remove it from sweep.space; "
                "sweep.seeds and sweep.folds average over seeds and splits."
            )
        if isinstance(own, Range) and sweep.method == "grid":
            raise TextnnError(f"{where}: a grid needs a list for {key}. List its values, or set sweep.method=tpe.")
        companions = [{}, *({other: value} for other in ends if other != key for value in ends[other])]
        for value in ends[key]:
            _check_any(settings, [companion | {key: value} for companion in companions], f"{where}, sweep.space")
    if sweep.folds and (config.data.valid or config.data.split.column is not None):
        raise TextnnError(
            f"{where}: sweep.folds cuts its own validation rows. Remove data.valid and data.split.column."
        )


def _check_any(settings: Settings, points: Sequence[Settings], where: str) -> None:
    errors = []
    for values in points:
        try:
            config_at(settings, values, where)
        except TextnnError as error:
            errors.append(error)
        else:
            return
    raise errors[0]


def trial_count(config: Config) -> int:
    sweep = config.sweep
    if sweep.method != "grid":
        return sweep.trials or _DEFAULT_TRIALS
    points = math.prod(len(own) for own in sweep.space.values() if isinstance(own, list))
    return min(points, sweep.trials or points)


def points(config: Config, trials: Sequence[Trial], maximise: bool) -> Iterator[Settings]:
    """The values of the trials still to run. The caller appends each result to `trials` before asking again."""
    space = config.sweep.space
    if config.sweep.method == "grid":  # Optuna's own grid would skip a point that was interrupted
        grid = product(*(own for own in space.values() if isinstance(own, list)))
        for number, values in zip(range(trial_count(config)), grid, strict=False):
            if number == len(trials):
                yield dict(zip(space, values, strict=True))
    while len(trials) < trial_count(config):
        yield _ask(config, trials, maximise)


def _ask(config: Config, trials: Sequence[Trial], maximise: bool) -> Settings:
    """A fresh study is told the finished trials, so a resumed sweep asks what an unbroken one would."""
    import optuna
    from optuna import distributions as dist

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    space = config.sweep.space
    shapes = dict[str, dist.BaseDistribution]()
    for key, own in space.items():
        if isinstance(own, list):
            shapes[key] = dist.CategoricalDistribution([json.dumps(value) for value in own])
        elif keys.takes_only_whole_numbers([Config], key):
            shapes[key] = dist.IntDistribution(int(own.low), int(own.high), log=own.log)
        else:
            shapes[key] = dist.FloatDistribution(own.low, own.high, log=own.log)
    sampler = optuna.samplers.TPESampler if config.sweep.method == "tpe" else optuna.samplers.RandomSampler
    study = optuna.create_study(
        direction="maximize" if maximise else "minimize",
        sampler=sampler(seed=(1000 * config.seed + len(trials)) % 2**32),
    )
    for trial in trials:
        params = {k: json.dumps(v) if isinstance(space[k], list) else v for k, v in trial.values.items()}
        worst = -math.inf if maximise else math.inf  # keeps the search away from what failed
        value = worst if trial.mean is None else trial.mean
        study.add_trial(optuna.trial.create_trial(params=params, distributions=shapes, value=value))
    asked = study.ask(shapes).params
    return {key: json.loads(asked[key]) if isinstance(own, list) else asked[key] for key, own in space.items()}
