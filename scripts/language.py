"""The language models on ptb, names and brown: perplexity, training time, scoring speed and size."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import harness

import textnn
from textnn.config.loading import read_settings
from textnn.config.yaml_text import dump_yaml
from textnn.runtime.language_model import LanguageModel

KN = "model.type=kneser_ney"
LARGE_MIX = [*read_settings(harness.CONFIGS / "ngram_lm_large.yaml")["mix"], {"model": {"type": "kneser_ney"}}]
# The corpus, a config or None for a recipe, and overrides.
CASES: dict[str, tuple[str, str | None, list[str]]] = {
    "kneser_ney": ("ptb", None, [KN]),
    "class_lm": ("ptb", None, ["model.type=class_lm"]),
    "log-linear": ("ptb", None, ["model.type=ngram_lm", "model.hidden=[]", "train.epochs=3"]),
    "rnn_lm": ("ptb", None, ["model.type=rnn_lm", "train.epochs=4"]),
    "small": ("ptb", "ngram_lm_small.yaml", []),
    "default": ("ptb", None, []),
    "large+5-gram": ("ptb", "ngram_lm_large.yaml", [f"mix={dump_yaml(LARGE_MIX, inline=True)}"]),
    "names": ("names", None, []),
    "brown-5-gram": ("brown", None, [KN, "tokenizer={type: whitespace, lowercase: false, min_count: 4}"]),
    "brown-mlp10": ("brown", "papers/bengio2003_mlp10.yaml", []),
}


def tokens_a_second(score: Callable[[list[str]], object], lines: list[str]) -> str:
    score(lines[:10])
    start, rounds = time.perf_counter(), 0
    while time.perf_counter() - start < 1:
        score(lines)
        rounds += 1
    return f"{rounds * sum(len(line.split()) + 1 for line in lines) / (time.perf_counter() - start):,.0f}"


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=list(CASES), default=list(CASES))
    arguments = parser.parse_args()
    harness.header("", "perplexity", "each line alone", "seconds", "tokens scored a second", "MB")
    for name in arguments.only:
        corpus, config, overrides = CASES[name]
        files = {side: arguments.data / corpus / f"{side}.txt.gz" for side in ("train", "valid", "test")}
        with tempfile.TemporaryDirectory() as out:
            source = harness.CONFIGS / config if config else files["train"]
            keys = [f"data.{side}={path}" for side, path in files.items() if path != source and path.exists()]
            run = harness.train(source, *keys, *overrides, out=Path(out))
            model = textnn.load(out)
            lines = harness.lines(files["test"])
            test = run.result["test"]
            assert isinstance(model, LanguageModel)
            perplexities = f"{test['perplexity']:.2f}", f"{test['line_perplexity']:.2f}"
            costs = f"{run.seconds:.0f}", tokens_a_second(model.score, lines), f"{run.disk_mb:.1f}"
            harness.row(name, *perplexities, *costs)


if __name__ == "__main__":
    main()
