"""What a fitted run learns from its held-out logits: the weights of its parts, and its heads' calibration."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from textnn.corpus.examples import Examples
from textnn.corpus.seen import count_seen, may_have_seen
from textnn.corpus.targets import Targets
from textnn.evaluate.evaluation import Evaluation, evaluate, logits_on
from textnn.models import family_of
from textnn.objectives import objective_of, targets_of
from textnn.objectives.objective import ENOUGH_ROWS, weighted_by_class
from textnn.pipeline import language
from textnn.pipeline.familiarity import with_familiarity
from textnn.pipeline.mixing import fit_factors
from textnn.pipeline.nesting import with_path_temperature
from textnn.runtime import progress
from textnn.runtime.familiarity import confidence_in
from textnn.runtime.heads import by_head, logit_count
from textnn.runtime.nested import PATHS, Tree
from textnn.runtime.ragged import Array
from textnn.runtime.run import Run
from textnn.trainer.context import Context

_MOST_LOGITS, _MOST_MIXED_LOGITS = 5_000_000, 1_000_000  # of a part. More rows are sampled
_ROWS_TO_LEAVE_A_PARENT = 300  # with fewer, its weights are the better
_LEAST_FACTOR = 0.1  # of the parts whose weights are given


@dataclass(frozen=True)
class HeldOutLogits:
    """Each part's logits, before its weight, on rows that the model has not seen."""

    logits: Array
    """(parts, rows, logits)."""
    targets: Sequence[Targets]
    """For each head. A row that training had a copy of weighs nothing."""

    @staticmethod
    def of(run: Run, rows: Examples, passes_over_seen: bool) -> "HeldOutLogits":
        logits = np.zeros((len(run.parts), len(rows), logit_count(run.heads)), np.float32)
        for number, part in enumerate(run.parts):
            with progress.quiet(number > 0):  # each would give the same warnings
                if part.weight:
                    alone = replace(run, parts=[replace(part, weight=1.0)], arrays={})
                    logits[number] = np.concatenate(list(logits_on(alone, rows)))
        unseen = ~may_have_seen(run, rows) if passes_over_seen and count_seen(run, rows) else True
        targets = [replace(own, row_weights=own.row_weights * unseen) for own in targets_of(rows, run.heads)]
        return HeldOutLogits(logits, targets)

    @property
    def counted(self) -> Array:
        return np.any([column.row_weights for column in self.targets], axis=0)

    @property
    def rows(self) -> int:
        return int(np.count_nonzero(self.counted))

    def every(self, step: int) -> "HeldOutLogits":
        rows = np.arange(0, self.logits.shape[1], step)
        return HeldOutLogits(self.logits[:, rows], [column.take(rows) for column in self.targets])

    def mixed(self, run: Run) -> Array:
        return np.tensordot(np.array([part.weight for part in run.parts], np.float32), self.logits, 1)


def combine_and_evaluate(
    run: Run, context: Context, stand_ins: Examples | None = None
) -> tuple[Run, Evaluation | None]:
    """On the validation rows, which are scored once. Without any, `stand_ins` serve for all but the evaluation."""
    config, valid = context.config, context.valid
    progress.note(
        f"Fitted on {len(context.train):,} training rows" + (f", with {len(valid):,} for validation" if valid else "")
    )
    if (rows := valid or stand_ins) is None:
        return run, None
    if not run.heads:
        run = language.validated(run, config, rows)
        return run, evaluate(run, rows)
    step = -(-len(rows) * context.outputs // _MOST_LOGITS)
    rows = rows.where(np.arange(len(rows)) % step == 0)
    held_out = HeldOutLogits.of(run, rows, context.conventions.minds_ancestors)
    if config.fits_weights and held_out.rows >= (_ROWS_TO_LEAVE_A_PARENT if context.parent else 1):
        run = _with_fitted_weights(run, context, held_out)
    if not context.parent or held_out.rows >= ENOUGH_ROWS:
        run = _calibrated(run, context, held_out)
    logits = held_out.mixed(run)
    if PATHS in run.arrays:
        logits = Tree(run.heads, run.arrays).together(logits)
    probabilities = [head.probabilities(own) for head, own in zip(run.heads, by_head(logits, run.heads), strict=True)]
    run = with_familiarity(
        run, context, rows.where(held_out.counted), confidence_in(run.heads, probabilities)[held_out.counted]
    )
    if valid is None:
        return run, None
    evaluation = evaluate(run, valid, [logits] if step == 1 else None)
    return _with_kept_thresholds(run, config.predict.target_precision, evaluation), evaluation


def _with_fitted_weights(run: Run, context: Context, held_out: HeldOutLogits) -> Run:
    """From the run's present weights, which are the safe ones. Those that the config gives stay as they are."""
    held_out = held_out.every(-(-held_out.logits[0].size // _MOST_MIXED_LOGITS))
    safe = np.array([part.weight for part in run.parts])
    given = np.array([True, *(extra.weight != "fitted" for extra in context.config.mix)])
    groups = np.array([given, *np.eye(len(safe), dtype=bool)[~given]])  # the parts that each factor multiplies
    groups = groups[groups @ safe > 0]
    columns = [  # with class weights, or the mix would undo what they ask for
        replace(own, row_weights=weighted_by_class(own, weights))
        for own, weights in zip(held_out.targets, _class_weights(context, held_out), strict=True)
    ]
    anchored = given.sum() > 1
    terms = np.tensordot((groups * safe).astype(np.float32), held_out.logits, 1)
    factors = fit_factors(terms, run.heads, columns, keeps_first=anchored)
    if anchored:
        factors = np.append(1, factors[1:] / max(factors[0], _LEAST_FACTOR))
    weights = (safe * (factors @ groups)).round(4).tolist()
    parts = [replace(part, weight=weight) for part, weight in zip(run.parts, weights, strict=True)]
    progress.detail(
        f"How much each part counts in the mix: {', '.join(f'{part.type} {part.weight:.2g}' for part in parts)}"
    )
    return replace(run, parts=[part if part.weight else family_of(part.type).emptied(part) for part in parts])


def _calibrated(run: Run, context: Context, held_out: HeldOutLogits) -> Run:
    config, heads, mixed = context.config, [], held_out.mixed(run)
    has_offsets = not any(part.model.is_plain_text for part in config.parts)  # fastText's file has no place for them
    is_weighted = config.train.class_weights and has_offsets
    favours_rare = config.predict.favour_rare and has_offsets and not context.parent
    class_weights, logits = _class_weights(context, held_out), by_head(mixed, run.heads)
    for place, (head, targets) in enumerate(zip(run.heads, held_out.targets, strict=True)):
        if targets.row_weights.any():
            if favours_rare:
                head = objective_of(head).favouring_rare(context.targets[place], logits[place], targets)
            weights = class_weights[place] if is_weighted else None
            head = objective_of(head).calibrated(logits[place], targets, config.predict, weights)
        heads.append(head)
    run = replace(run, heads=heads)
    return with_path_temperature(run, mixed, held_out.targets) if PATHS in run.arrays else run


def _class_weights(context: Context, held_out: HeldOutLogits) -> list[Array]:
    """For each head, those of the training rows. A label that only held-out rows have weighs 1."""
    weights = []
    for head, trained, held in zip(context.heads, context.targets, held_out.targets, strict=True):
        own = objective_of(head).class_weights(context.config.train, trained)[: trained.width]
        weights.append(np.append(own, np.ones(len(held.names) - len(own))))
    return weights


def _with_kept_thresholds(run: Run, target: float | None, evaluation: Evaluation) -> Run:
    if target is None:
        return run
    heads = []
    for head in run.heads:
        answers = evaluation.unseen_answers.get(head.name)
        found = answers.at_precision(target) if answers else {"threshold": None, "too_few": True}
        if found["threshold"] is None:
            cause = "the validation rows are too few to show it" if found["too_few"] else "no threshold reaches it"
            progress.warn(
                f"{head.name!r} has no threshold for a precision of {target:g}, as {cause}, so it answers every text. "
                "Lower predict.target_precision, or add rows"
            )
        heads.append(replace(head, kept_threshold=found["threshold"]))
    return replace(run, heads=heads)
