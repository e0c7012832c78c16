"""The published tables of Kim 2014 and Iyyer et al. 2015, reproduced with the configs in configs/papers."""

import random
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

import harness

PUBLISHED = {
    "kim2014_cnn_rand": {"mr": 76.1, "sst1": 45.0, "sst2": 82.7, "subj": 89.6, "trec": 91.2, "cr": 79.8, "mpqa": 83.4},
    "iyyer2015_dan_rand": {"mr": 77.3, "sst1": 45.4, "sst2": 83.2, "imdb": 88.8},
}
CROSS_VALIDATED = ("mr", "subj", "cr", "mpqa")


def splits(folder: Path, folds: int) -> Iterator[dict[str, Path]]:
    """The papers' protocol: 10-fold cross-validation where there is no test set, and SST's phrases to train on."""
    train, test = folder / "train.tsv.gz", folder / "test.tsv.gz"
    if folder.name.startswith("sst"):
        yield {"train": folder / "train_phrases.tsv.gz", "valid": folder / "valid.tsv.gz", "test": test}
    elif folder.name not in CROSS_VALIDATED:
        yield {"train": train, "test": test}
    else:
        rows = [f"{label}\t{text}\n" for path in (train, test) for label, text in harness.labelled_rows(path)]
        random.Random(0).shuffle(rows)
        with tempfile.TemporaryDirectory() as scratch:
            files = {side: Path(scratch, f"{side}.tsv") for side in ("train", "test")}
            for fold in range(folds):
                for side, path in files.items():
                    own = [row for i, row in enumerate(rows) if (i % 10 == fold) == (side == "test")]
                    path.write_text("label\ttext\n" + "".join(own), encoding="utf-8")
                yield files


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--folds", type=int, choices=range(1, 11), default=3, help="how many of the ten to run")
    parser.add_argument("--only", nargs="+", choices=list(PUBLISHED), default=list(PUBLISHED))
    arguments = parser.parse_args()
    for name in arguments.only:
        harness.header(name, "published", "textnn")
        found = {}
        for data, published in PUBLISHED[name].items():
            runs = [
                harness.train(harness.CONFIGS / f"papers/{name}.yaml", *(f"data.{k}={v}" for k, v in files.items()))
                for files in splits(arguments.data / data, arguments.folds)
            ]
            found[data] = 100 * mean(run.result["test"]["accuracy"] for run in runs)
            harness.row(data, published, f"{found[data]:.1f}")
        harness.row("mean", f"{mean(PUBLISHED[name].values()):.1f}", f"{mean(found.values()):.1f}")


if __name__ == "__main__":
    main()
