"""How good a model is, in sentences, for a terminal and for a page alike."""

from typing import Any

from textnn.runtime.progress import counted, listing
from textnn.tools.report.emphasis import is_lopsided, leading, rarer_of_two, rounded

Figures = dict[str, Any]
_MOST_NAMED = 5


def verdict(figures: Figures, row: str = "row") -> list[str]:
    """Of the unseen rows, where the model was trained on others. `row` says what they are, as `test row`."""
    lead = leading(figures)
    sentences = [score(lead, row), *_beside_guessing(lead), *never_found(lead)]
    if lead is not figures:
        sentences.append(f"That leaves out {counted(figures['trained_on'], 'row')} that the model was trained on.")
    elif figures.get("trained_on") and figures["unseen"] is None:
        sentences.insert(0, "The model was trained on these rows, so this says nothing of new ones.")
    return sentences


def score(figures: Figures, row: str = "row") -> str:
    return f"On {counted(figures['rows'], row)}: {_scores(figures)}."


def _scores(figures: Figures) -> str:
    if "perplexity" in figures:
        alone = figures["line_perplexity"]
        each_line = f" ({alone:,.2f} with each line alone)" if alone != figures["perplexity"] else ""
        return (
            f"perplexity {figures['perplexity']:,.2f}{each_line} over {counted(figures['tokens'], 'token')}, with a "
            f"vocabulary of {figures['vocabulary']:,} and {figures['oov_rate']:.1%} of the tokens unknown"
        )
    if "rmse" in figures:
        ends = figures.get("rmse_interval")
        interval = f" (95% interval {rounded(ends[0])} to {rounded(ends[1])})" if ends else ""
        return f"RMSE {rounded(figures['rmse'])}{interval}, and Spearman correlation {figures['spearman']:.3f}"
    if "path_accuracy" in figures:
        return f"path accuracy {_with_interval(figures, 'path_accuracy')}, which needs every level right"
    if "heads" in figures:
        each = (f"{name} {own['accuracy']:.1%}" for name, own in figures["heads"].items())
        return f"mean accuracy {figures['accuracy']:.1%} ({listing(each)})"
    if "micro_f1" in figures:
        f1 = f"micro-F1 {figures['micro_f1']:.1%} and macro-F1 {figures['macro_f1']:.1%}"
        return f"{f1}, with all labels right in {_with_interval(figures)}"
    if is_lopsided(figures):
        return f"{ranking(figures)}, with accuracy {_with_interval(figures)}"
    return f"accuracy {_with_interval(figures)}, and macro-F1 {figures['macro_f1']:.1%}"


def ranking(figures: Figures) -> str:
    rarer = rarer_of_two(figures)
    name = f"average precision for {listing([rarer])}" if rarer else "mean average precision"
    return f"{name} {figures['average_precision']:.1%} and ROC AUC {figures['roc_auc']:.1%}"


def never_found(figures: Figures) -> list[str]:
    heads = figures.get("heads", {"": figures}).values()
    each = [(label, own) for head in heads for label, own in head.get("per_label", {}).items()]
    missed = sorted(
        (pair for pair in each if pair[1]["support"] and not pair[1]["recall"]), key=lambda p: -p[1]["support"]
    )
    named = [f"{listing([label])} ({counted(own['support'], 'row')})" for label, own in missed[:_MOST_NAMED]]
    more = f" and {len(missed) - _MOST_NAMED:,} more labels" if len(missed) > _MOST_NAMED else ""
    return [f"On these rows it never finds {'; '.join(named)}{more}."] if missed else []


def _beside_guessing(figures: Figures) -> list[str]:
    if "baseline_perplexity" in figures:
        return [f"Word frequencies alone give {figures['baseline_perplexity']:,.2f}, and lower is better."]
    if "baseline_rmse" in figures:
        return [f"Always guessing the mean gives an RMSE of {rounded(figures['baseline_rmse'])}."]
    name = "path_accuracy" if "path_accuracy" in figures else "accuracy"
    if (baseline := figures.get(f"baseline_{name}")) is None:
        return []
    sentence = f"Always guessing the commonest {'path' if name != 'accuracy' else 'label'} gets {baseline:.1%}"
    is_no_better = figures[f"{name}_interval"][0] <= baseline and not is_lopsided(figures) and "micro_f1" not in figures
    return [sentence + (", so these rows do not show that the model is any better." if is_no_better else ".")]


def _with_interval(figures: Figures, name: str = "accuracy") -> str:
    low, high = figures[f"{name}_interval"]
    return f"{figures[name]:.1%} (95% interval {low:.1%} to {high:.1%})"
