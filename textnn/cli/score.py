"""`textnn score`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from textnn.cli.bulk import Answers, Bulk
from textnn.cli.options import Input, Into, Json, Keep, Output, RunPath, Set, Texts
from textnn.runtime import progress

if TYPE_CHECKING:
    from textnn.runtime.language_model import Score

_FEWEST_JUDGED, _ALMOST_ALL = 5, 0.9


def score(
    path: RunPath,
    texts: Texts = None,
    source: Input = None,
    output: Output = None,
    keep: Keep = None,
    into: Into = None,
    settings: Set = None,
    per_token: Annotated[bool, Option("--per-token", help="Also give each token's log-probability.")] = False,
    spelling: Annotated[
        bool, Option(help="Whether an unknown word pays for its letters. Without, the figure is KenLM's.")
    ] = True,
    fluency: Annotated[bool, Option("--fluency", help="Add a figure that ranks real text over noise.")] = False,
    fast: Annotated[bool, Option("--fast", help="Estimate a network's scores, without its softmax.")] = False,
    json: Json = False,
) -> None:
    """Score texts with a language model: one result for each, in order.

    Without --json a line holds the log-probability, tokens, unknown words and perplexity. To compare texts, use
    --fluency: perplexity mostly measures how many of their words are rare or unknown.

    \b
      textnn score runs/lm "the cat sat" "sat cat the" --fluency
      textnn score runs/lm --input corpus.txt --keep text --output scored.jsonl
    """
    from textnn.api import model_of

    bulk = Bulk(path, texts, source, output, keep, into, settings, json)
    model = model_of(bulk.run.as_language_model("score"))
    if fast:
        progress.note(model._model.describe_fast())
    names = ["log_prob", "tokens", "oov", "perplexity", *["fluency"] * fluency]

    def columns(inputs: Mapping[str, list[str]]) -> dict[str, Any]:
        scores = checked(model.score(inputs["text"], per_token, spelling, fluency, fast))
        fields = {name: [getattr(found, name) for found in scores] for name in names}
        if per_token:
            fields["per_token"] = [list(map(vars, found.per_token or ())) for found in scores]
        return fields

    if not (json or output or into):
        progress.note("Columns: log-probability, tokens, unknown tokens, perplexity" + ", fluency" * fluency)
    bulk.answer(Answers(columns, _shown))


def checked(scores: "list[Score]") -> "list[Score]":
    """The scores, with a warning if the model knows almost none of their words."""
    words, unknown = sum(score.tokens - 1 for score in scores), sum(score.oov for score in scores)
    if words >= _FEWEST_JUDGED and unknown >= _ALMOST_ALL * words:
        progress.warn(
            "almost every word is unknown to the model, so the scores say little. Check that the texts have the "
            "language, the case and the tokens of its training text."
        )
    return scores


def _shown(row: dict[str, Any], _: str) -> str:
    line = "{log_prob:.4f}\t{tokens}\t{oov}\t{perplexity:.2f}" + "\t{fluency:.3f}" * ("fluency" in row)
    return "\n".join([line.format(**row), *(_token(**token) for token in row.get("per_token", ()))])


def _token(text: str, log_prob: float, unknown: bool) -> str:
    name = "(line end)" if text == "\n" else progress.printable(text)
    return f"{log_prob:10.4f}  {name}" + "  (unknown)" * unknown
