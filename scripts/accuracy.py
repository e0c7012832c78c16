"""Test figures of `textnn train DATA` with no config, beside tuned peers. The peers need the bench extra."""

import json
import tempfile
from pathlib import Path
from statistics import mean
from typing import Any

import harness
import peers

NINE = ["mr", "subj", "cr", "mpqa", "trec", "sst2", "sst1", "banking77", "clinc150"]
RARE = [f"rare/{name}" for name in ("desire", "disgust", "excitement", "surprise")]
SCRIPTS = ["waimai_zh", "news_tr", "tweets_ar", "wisesight_th"]
SETS = [*NINE, "imdb", *SCRIPTS, "goemotions", "ohsumed", "languages", "ratings", *RARE]
OPTIONS = {
    "textnn": [],
    "pretrained": ["--pretrained", "hf:sentence-transformers/all-MiniLM-L6-v2"],
    "1mb": ["--max-mb", "1"],
}
SYSTEMS = {
    "textnn": SETS,
    "pretrained": NINE,
    "1mb": ["banking77", "imdb"],
    "sklearn": [name for name in SETS if name != "goemotions"],
    "fasttext": [*NINE, "imdb", "waimai_zh"],
}
"""The sets that each is measured on by default."""

Figures = dict[str, float]


def of_textnn(system: str, name: str, folder: Path) -> tuple[Figures, list[str]]:
    """The figures in per cent, and what they cost."""
    with tempfile.TemporaryDirectory() as out:
        run = harness.train(folder / "train.tsv.gz", f"data.test={folder}/test.tsv.gz", *OPTIONS[system], out=Path(out))
        test = run.result["test"]
        figures = _headline(name, test)
        if name == "languages":
            pairs = harness.textnn("eval", out, folder / "test_pairs.tsv.gz", "--json")
            figures["word pairs"] = 100 * json.loads(pairs.output)["accuracy"]
    error = f"{test['calibration_error']:.3f}" if "calibration_error" in test else ""
    return figures, [f"{run.seconds:.0f}", f"{run.disk_mb:.2f}", error]


def _headline(name: str, test: dict[str, Any]) -> Figures:
    if name in RARE:
        rarer = min(test["per_label"].values(), key=lambda label: label["support"])
        return {key: 100 * rarer[key] for key in ("average_precision", "roc_auc")}
    key = {"ratings": "spearman", "goemotions": "macro_f1"}.get(name, "accuracy")
    return {key: 100 * test[key]}


def of_peer(system: str, name: str, folder: Path) -> Figures:
    train, test = (harness.labelled_rows(folder / f"{split}.tsv.gz") for split in ("train", "test"))
    if name in RARE:
        return peers.rare_label_figures(train, test)
    if name == "ratings":
        return {"spearman": 100 * peers.ridge_spearman(train, test)}
    special = {"ohsumed": peers.balanced_svm, "languages": peers.character_bayes}
    predict = (peers.fasttext if system == "fasttext" else special.get(name, peers.svm))(train)
    figures = {"accuracy": 100 * peers.accuracy(predict, test)}
    if name == "languages":
        figures["word pairs"] = 100 * peers.accuracy(predict, harness.labelled_rows(folder / "test_pairs.tsv.gz"))
    return figures


def shown(figures: Figures) -> str:
    return ", ".join(f"{key} {value:.2f}" for key, value in figures.items())


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--systems", nargs="+", choices=list(SYSTEMS), default=list(SYSTEMS))
    parser.add_argument("--sets", nargs="+", choices=SETS)
    arguments = parser.parse_args()
    for system in arguments.systems:
        harness.header(system, "test %", *(["seconds", "MB", "calibration error"] if system in OPTIONS else []))
        found = {}
        for name in arguments.sets or SYSTEMS[system]:
            folder = arguments.data / name
            if system in OPTIONS:
                found[name], cost = of_textnn(system, name, folder)
                harness.row(name, shown(found[name]), *cost)
            elif name in SYSTEMS[system]:
                found[name] = of_peer(system, name, folder)
                harness.row(name, shown(found[name]))
        for title, names in (("mean of the nine", NINE), ("mean of the rare", RARE)):
            if found.keys() >= set(names):
                harness.row(title, shown({key: mean(found[name][key] for name in names) for key in found[names[0]]}))


if __name__ == "__main__":
    main()
