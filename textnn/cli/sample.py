"""`textnn sample`."""

from typing import Annotated

from typer import Option

from textnn.cli.options import Json, RunPath
from textnn.cli.output import emit, emit_json


def sample(
    path: RunPath,
    prompt: Annotated[str, Option(metavar="TEXT", help="What each sample starts with.")] = "",
    count: Annotated[int, Option("-n", min=1, metavar="N", help="How many samples.")] = 1,
    lines: Annotated[int, Option(min=1, metavar="N", help="A sample ends after this many lines.")] = 1,
    max_tokens: Annotated[int, Option(min=1, metavar="N", help="Or after this many tokens.")] = 200,
    temperature: Annotated[
        float, Option(min=0, metavar="T", help="Lower is tamer; 0 always takes the likeliest token.")
    ] = 1.0,
    top_k: Annotated[int | None, Option(min=1, metavar="K", help="Draw among the K likeliest tokens.")] = None,
    top_p: Annotated[
        float | None, Option(metavar="P", help="Draw among the fewest tokens that hold this probability.")
    ] = None,
    seed: Annotated[int | None, Option(min=0, metavar="S", help="The same seed gives the same samples.")] = None,
    json: Json = False,
) -> None:
    """Generate text from a language model.

    \b
      textnn sample runs/lm --prompt "The for statement" -n 3 --temperature 0.8
    """
    from textnn.api import model_of
    from textnn.runs.format import load_run
    from textnn.runtime.progress import printable

    model = model_of(load_run(path).as_language_model("sample"))
    texts = model.sample(
        prompt, count, lines=lines, max_tokens=max_tokens, temperature=temperature, top_k=top_k, top_p=top_p, seed=seed
    )
    for number, text in enumerate(texts):
        if json:
            emit_json({"text": text})
        else:
            emit("\n" * (number > 0 and lines > 1) + "\n".join(map(printable, text.split("\n"))))
