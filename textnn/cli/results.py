"""Evaluations, laid out for a person."""

from typing import Any

from textnn.cli.output import table
from textnn.runtime.progress import printable

Figures = dict[str, Any]


def headline(figures: Figures) -> str:
    if "perplexity" in figures:
        alone = figures["line_perplexity"]
        return (
            f"perplexity {figures['perplexity']:,.2f}"
            + (f" ({alone:,.2f} with each line alone)" if alone != figures["perplexity"] else "")
            + f" on {figures['tokens']:,} tokens, vocabulary {figures['vocabulary']:,}, "
            f"{figures['oov_rate']:.1%} unknown"
        )
    interval = ", 95% interval {:.1%} to {:.1%}".format(*figures["accuracy_interval"]) if "heads" not in figures else ""
    name = "all labels right" if "micro_f1" in figures else "mean accuracy" if "heads" in figures else "accuracy"
    return (
        f"{name} {figures['accuracy']:.1%} on {figures['rows']:,} rows{interval}; "
        f"macro-F1 {figures['macro_f1']:.3f}, loss {figures['loss']:.3f}"
    )


def in_full(figures: Figures) -> str:
    blocks = [headline(figures)]
    if "perplexity" in figures:
        blocks.append(
            f"{figures['bits_per_character']:.3f} bits per character\n\n"
            "Each line's end counts as one token and one character, and blank lines are left out.\n"
            "Perplexity takes every unknown word for one token; bits per character also pay for its spelling."
        )
    elif "heads" in figures:
        blocks += [f"== {printable(name)} ==\n{in_full(own)}" for name, own in figures["heads"].items()]
    else:
        blocks += _tables(figures)
    return "\n\n".join(blocks)


def _tables(figures: Figures) -> list[str]:
    labels = [[name, *own.values()] for name, own in figures["per_label"].items()]
    tables = [table(["label", "precision", "recall", "F1", "rows"], labels)]
    if confused := figures.get("most_confused"):
        tables.append("Most confused:\n" + table(["label", "taken for", "rows"], [c.values() for c in confused]))
    if coverage := figures.get("coverage"):
        rows = table(["--threshold", "share answered", "accuracy"], [point.values() for point in coverage])
        tables.append(f"When it may abstain (calibration error {figures['calibration_error']:.3f}):\n{rows}")
    return tables
