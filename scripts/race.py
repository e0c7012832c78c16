"""Training with no config, beside a script that fits and saves a peer. Each is a whole process, and they take turns."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import harness

ROUNDS = 5
_OPENING = "import harness, pathlib, peers, pickle, sys; rows = harness.labelled_rows(pathlib.Path(sys.argv[1])); "
_SVM = "pickle.dump(peers.fit_svm(rows, {'words': 2, 'characters': True, 'C': 0.3}), open(sys.argv[2], 'wb'))"
_FASTTEXT = "peers.train_fasttext(rows, {'wordNgrams': 2, 'epoch': 10}).save_model(sys.argv[2])"
PEERS = {"mr": ("TF-IDF + SVM", _SVM), "banking77": ("TF-IDF + SVM", _SVM), "imdb": ("fastText", _FASTTEXT)}


def peer_seconds(code: str, train: Path) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-c", _OPENING + code, str(train), f"{scratch}/model"]
        start = time.perf_counter()
        subprocess.run(command, cwd=Path(__file__).parent, check=True)
        return time.perf_counter() - start


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--sets", nargs="+", choices=list(PEERS), default=list(PEERS))
    arguments = parser.parse_args()
    harness.header("", "textnn, s", "the peer", "its s", "ratio")
    for name in arguments.sets:
        (peer, code), train = PEERS[name], arguments.data / name / "train.tsv.gz"
        rounds = [(harness.train(train).seconds, peer_seconds(code, train)) for _ in range(ROUNDS)]
        ours, theirs = map(median, zip(*rounds, strict=True))
        harness.row(name, f"{ours:.1f}", peer, f"{theirs:.1f}", f"{ours / theirs:.2f}")


if __name__ == "__main__":
    main()
