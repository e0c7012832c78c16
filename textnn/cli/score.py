"""`textnn score`."""

from typing import Any

from textnn.cli.bulk import Answers, Input, Into, Job, Keep, Output, Set, Texts
from textnn.cli.options import Json, RunPath


def score(
    path: RunPath,
    texts: Texts = None,
    source: Input = None,
    output: Output = None,
    keep: Keep = None,
    into: Into = None,
    settings: Set = None,
    json: Json = False,
) -> None:
    """Score texts with a language model: one result for each, in order.

    Without --json a line holds the log-probability, tokens, unknown words and perplexity. An unknown word also
    pays for its spelling.

    \b
      textnn score runs/lm "the cat sat" "sat cat the"
      textnn score runs/lm --input corpus.txt --keep text --output scored.jsonl
    """
    job = Job(path, texts, source, output, keep, into, settings, json)
    model = job.language_model("score")

    def columns(texts: list[str], _: object) -> dict[str, Any]:
        scores = model.score(texts)
        return {name: [getattr(s, name) for s in scores] for name in ("log_prob", "tokens", "oov", "perplexity")}

    job.run(Answers(columns, lambda row, _: "{log_prob:.4f}\t{tokens}\t{oov}\t{perplexity:.2f}".format(**row)))
