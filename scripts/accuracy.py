"""Test accuracy of `textnn train DATA` with no config, beside tuned peers. The peers need the bench extra."""

from pathlib import Path
from statistics import mean

import harness
import peers

NINE = ["mr", "subj", "cr", "mpqa", "trec", "sst2", "sst1", "banking77", "clinc150"]
OPTIONS = {"textnn": [], "pretrained": ["--pretrained", "hf:sentence-transformers/all-MiniLM-L6-v2"]}
PEERS = {"svm": peers.svm, "fasttext": peers.fasttext}


def measure(system: str, folder: Path) -> tuple[float, list[str]]:
    """Accuracy in per cent, or macro-F1 where rows have several labels; and what it cost."""
    train, test = folder / "train.tsv.gz", folder / "test.tsv.gz"
    if system in PEERS:
        return 100 * peers.accuracy(PEERS[system](harness.labelled_rows(train)), harness.labelled_rows(test)), []
    run = harness.train(train, f"data.test={test}", *OPTIONS[system])
    figures = run.result["test"]
    cost = [f"{run.seconds:.0f}", f"{run.disk_mb:.0f}", f"{figures.get('calibration_error', 0):.3f}"]
    return 100 * figures["macro_f1" if "micro_f1" in figures else "accuracy"], cost


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--systems", nargs="+", choices=[*OPTIONS, *PEERS], default=[*OPTIONS, *PEERS])
    parser.add_argument("--sets", nargs="+", default=[*NINE, "imdb", "waimai_zh", "goemotions"])
    arguments = parser.parse_args()
    for system in arguments.systems:
        harness.header(system, "test %", *(["seconds", "MB", "calibration error"] if system in OPTIONS else []))
        found = {}
        for name in arguments.sets:
            if not (name == "goemotions" and system in PEERS):
                found[name], cost = measure(system, arguments.data / name)
                harness.row(name, f"{found[name]:.1f}", *cost)
        if found.keys() >= set(NINE):
            harness.row("mean of the nine", f"{mean(found[name] for name in NINE):.2f}")


if __name__ == "__main__":
    main()
