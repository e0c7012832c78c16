"""The language models on ptb and brown: perplexity, training time, scoring speed and size, beside KenLM."""

import random
import string
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import mean

import harness

import textnn
from textnn.config.loading import read_settings
from textnn.config.yaml_text import dump_yaml
from textnn.runs.format import load_run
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


def ranked_first(model: LanguageModel, lines: list[str]) -> str:
    """How often a real sentence has a lower perplexity than both its shuffle and as many random letters."""
    draw = random.Random(0)
    real = [line.split() for line in lines if len(line.split()) >= 5][:500]
    shuffled = [draw.sample(words, len(words)) for words in real]
    letters = [["".join(draw.choices(string.ascii_lowercase, k=len(word))) for word in words] for words in real]
    scores = zip(*(model.score(map(" ".join, some)) for some in (real, shuffled, letters)), strict=True)
    return f"{mean(float(a.perplexity < min(b.perplexity, c.perplexity)) for a, b, c in scores):.1%}"


def network_row(path: Path, test: Path) -> None:
    """A mix without its last part, the n-gram model. The others keep their proportions."""
    run = load_run(path)
    parts = [replace(part, weight=part.weight / (1 - run.parts[-1].weight)) for part in run.parts[:-1]]
    model, lines = LanguageModel(replace(run, parts=parts)), harness.lines(test)
    found = model.evaluate(lines)
    size = f"{4 * sum(part.parameters for part in parts) / 1e6:.1f}"
    perplexities = f"{found['perplexity']:.2f}", f"{found['line_perplexity']:.2f}"
    speed = tokens_a_second(model.score, lines)
    harness.row("without the n-gram model", *perplexities, "", speed, size, ranked_first(model, lines))


def kenlm_row(run: Path, lines: list[str]) -> None:
    import kenlm

    harness.textnn("export", run, "--format", "arpa", "--out", run / "model.arpa")
    config = kenlm.Config()
    config.show_progress = False
    model = kenlm.Model(str(run / "model.arpa"), config)
    perplexity = 10 ** (-sum(map(model.score, lines)) / sum(len(line.split()) + 1 for line in lines))
    speed = tokens_a_second(lambda some: list(map(model.score, some)), lines)
    harness.row("KenLM, on its export", f"{perplexity:.2f}", f"{perplexity:.2f}", "", speed, "", "")


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=list(CASES), default=list(CASES))
    arguments = parser.parse_args()
    harness.header("", "perplexity", "each line alone", "seconds", "tokens scored a second", "MB", "real first")
    for name in arguments.only:
        corpus, config, overrides = CASES[name]
        files = {side: arguments.data / corpus / f"{side}.txt.gz" for side in ("train", "valid", "test")}
        with tempfile.TemporaryDirectory() as out:
            source = harness.CONFIGS / config if config else files["train"]
            keys = [f"data.{side}={path}" for side, path in files.items() if path != source]
            run = harness.train(source, *keys, *overrides, out=Path(out))
            model = textnn.load(out)
            lines = harness.lines(files["test"])
            test = run.result["test"]
            assert isinstance(model, LanguageModel)
            perplexities = f"{test['perplexity']:.2f}", f"{test['line_perplexity']:.2f}"
            costs = f"{run.seconds:.0f}", tokens_a_second(model.score, lines), f"{run.disk_mb:.1f}"
            harness.row(name, *perplexities, *costs, ranked_first(model, lines))
            if len(load_run(Path(out)).parts) > 1:
                network_row(Path(out), files["test"])
            if name == "kneser_ney":
                kenlm_row(Path(out), lines)


if __name__ == "__main__":
    main()
