"""Running a sweep: trials scored on validation rows alone, then one run of the best config."""

import json
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from textnn.config.checking import check
from textnn.config.data import SplitConfig
from textnn.config.loading import Settings, differences
from textnn.config.schema import Common, Config
from textnn.config.section import RECORDED
from textnn.config.training import HIGHER_IS_BETTER
from textnn.config.yaml_text import dump_yaml
from textnn.corpus.inputs import Data
from textnn.data.atomic import leftovers, write_text
from textnn.pipeline import prepare
from textnn.pipeline.combine import combine_and_evaluate
from textnn.pipeline.featurize import featurize
from textnn.pipeline.fit import fit
from textnn.pipeline.read import Ancestors, read
from textnn.pipeline.rehearse import rehearse
from textnn.pipeline.request import Request
from textnn.pipeline.resume import HARMLESS
from textnn.pipeline.summary import summary_of
from textnn.pipeline.teach import teach
from textnn.pipeline.train import Result, train
from textnn.pretrained.encoder_cache import caching
from textnn.runs.folder import BEST_CONFIG, BEST_RUN, SWEEP, RunFolder, exclusive, portable
from textnn.runs.upgrade import check_sweep_can_resume
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.heads import usual_metric
from textnn.tools import search
from textnn.tools.report.emphasis import as_figure, leading
from textnn.tools.search import Trial
from textnn.trainer.context import Context


@dataclass(frozen=True)
class Outcome:
    metric: str
    ranked: list[Trial]
    best: Result


class Sweep:
    def __init__(self, settings: Settings, where: str, out: Path) -> None:
        self.settings, self.where, self.out = settings, where, out
        self.config = search.config_at(settings, {}, where)
        self.trials: list[Trial] = []
        self._data: dict[object, Data] = {}
        with caching(self.config.data):
            context = self._context(self._repeats(self.config)[0])
        if context.valid is None:
            raise TextnnError("a sweep chooses on validation rows. Set data.valid, data.split.valid or sweep.folds.")
        self.digest = context.digest
        self.metric: str = self.config.train.metric
        if self.config.is_language and any(key.startswith("tokenizer") for key in self.config.sweep.space):
            self.metric = "bits_per_character"  # perplexity would only reward the smallest vocabulary
        elif self.metric in ("auto", "last"):
            self.metric = usual_metric(context.heads)

    def run(self) -> Outcome:
        with exclusive(self.out), caching(self.config.data):
            for leftover in leftovers(self.out / SWEEP):
                leftover.unlink()
            self._restore()
            self._save()
            maximise = self.metric in HIGHER_IS_BETTER
            count = search.trial_count(self.config)
            for values in search.points(self.config, self.trials, maximise):
                trial = self._try(values)
                self.trials.append(trial)
                self._save()
                found = (
                    f"failed: {trial.error}" if trial.error else f"{self.metric} {as_figure(self.metric, trial.mean)}"
                )
                tried = f", {dump_yaml(values, inline=True)}" if values else ""
                progress.note(f"Trial {trial.number} of {count}{tried}: {found}")
            ranked = sorted(self.trials, key=lambda t: (t.mean is None, (t.mean or 0) * (-1 if maximise else 1)))
            if ranked[0].error:
                raise TextnnError(f"every trial failed. The first: {ranked[0].error}")
            return Outcome(self.metric, ranked, self._train_best(ranked[0]))

    def _context(self, config: Config) -> Context:
        """Trials share what they read, which is never `data.test`."""
        split = SplitConfig(group=config.data.split.group, column=config.data.split.column, time=config.data.split.time)
        reading, request = config.data.model_copy(update={"test": (), "split": split}), Request.for_config(config)
        key = reading.model_dump_json(), config.is_language, config.train.init_from, config.train.teacher
        ancestors = Ancestors.of(request)
        if key not in self._data:
            self._data[key] = read(replace(request, common=Common(data=reading)), ancestors)
        data = self._data[key]
        resolved = prepare.resolved(request, summary_of(data, request, ancestors))
        context = prepare.split(request, resolved, data, ancestors)
        return rehearse(teach(context, data.pool)[0])

    def _repeats(self, config: Config) -> list[Config]:
        """A trial's config for each seed and fold."""
        seeds, folds = self.config.sweep.seeds, self.config.sweep.folds
        splits = [{"data.split.folds": folds, "data.split.fold": fold} for fold in range(folds or 0)] or [{}]
        return [
            search.config_at(config.model_dump(mode="json", exclude_unset=True), {"seed": seed, **split}, self.where)
            for seed in (range(config.seed, config.seed + seeds) if isinstance(seeds, int) else seeds)
            for split in splits
        ]

    def _try(self, values: Settings) -> Trial:
        started, scores, error = time.monotonic(), [], None
        try:
            repeats = self._repeats(search.config_at(self.settings, values, self.where))
            with progress.bar(f"Trial {len(self.trials) + 1}", "runs", len(repeats)) as bar, progress.quiet():
                for config in repeats:
                    context = featurize(self._context(config))
                    _, valid = combine_and_evaluate(fit(context), context)
                    figures = leading(valid.figures) if valid else {}
                    if self.metric not in figures:
                        raise TextnnError(f"it has no validation {self.metric}.")
                    scores.append(figures[self.metric])
                    bar.update()
        except (TextnnError, MemoryError, RuntimeError) as failure:
            error = str(failure).partition("\n")[0] or type(failure).__name__
        return Trial(len(self.trials) + 1, values, scores, time.monotonic() - started, error)

    def _train_best(self, trial: Trial) -> Result:
        config = search.config_at(self.settings, trial.values, self.where)
        settings = config.model_dump(mode="json", exclude_unset=True, exclude={"sweep"})
        write_text(self.out / BEST_CONFIG, dump_yaml(settings))
        progress.note(f"Training the config of trial {trial.number}")
        request = replace(Request.of(self.out / BEST_CONFIG, {}), source=[f"trial {trial.number}"])
        earlier = RunFolder(self.out / BEST_RUN).resumable
        origin = earlier and earlier.read_origin()
        return train(
            request, self.out / BEST_RUN, "resume" if origin and origin.source == request.source else "overwrite"
        )

    def _identity(self) -> dict[str, Any]:
        return {**_dumped(self.config), "the data": self.digest, "the order of sweep.space": [*self.config.sweep.space]}

    def _save(self) -> None:
        trials = [trial.as_json() for trial in self.trials]
        record = {"format_version": 1, "metric": self.metric, "identity": self._identity(), "trials": trials}
        record["source"] = portable(Path(self.where).absolute())
        write_text(self.out / SWEEP, json.dumps(record, ensure_ascii=False, indent=1))

    def _restore(self) -> None:
        if not (self.out / SWEEP).exists():
            return
        try:
            record = json.loads((self.out / SWEEP).read_bytes())
            then = record["identity"]  # an earlier release knew fewer keys
            check_sweep_can_resume(then, self.out)
            then |= _dumped(check(Config, {key: then[key] for key in Config.model_fields}, SWEEP, RECORDED))
            changed = [key for key in differences(self._identity(), then) if not HARMLESS.fullmatch(key)]
            self.trials += [Trial(*(t[name] for name in Trial.__dataclass_fields__)) for t in record["trials"]]
        except (ValueError, KeyError, TypeError):
            raise TextnnError(f"{self.out / SWEEP} is damaged. Restore it, or choose another --out.") from None
        if changed:
            raise TextnnError(
                f"{progress.listing(changed)} changed since the sweep in {self.out} began, so it can't resume. "
                "Restore that, or choose another --out."
            )


def _dumped(config: Config) -> Settings:
    return config.model_dump(mode="json", exclude={"sweep": {"trials"}})
