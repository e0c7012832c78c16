"""How many flipped labels `textnn review` finds, and what labelling the rows that it chooses is worth."""

import json
import random
from pathlib import Path
from statistics import mean

import harness

FLIPPED_SHARE, CHOSEN_ROWS, RANDOM_DRAWS = 0.05, 400, 3


def written(rows: list[tuple[str, str]], path: Path) -> Path:
    lines = (json.dumps({"text": text, "label": label} if label else {"text": text}) + "\n" for label, text in rows)
    path.write_text("".join(lines), encoding="utf-8")
    return path


def reviewed(run: Path, data: Path, count: int) -> list[int]:
    """The places of the top rows."""
    lines = harness.textnn("review", run, data, "-n", count, "--json").output.splitlines()
    return [json.loads(line)["row"] - 1 for line in lines]


def flipped(data: Path, scratch: Path) -> None:
    rows, draw = harness.labelled_rows(data / "banking77/train.tsv.gz"), random.Random(0)
    labels = {label for label, _ in rows}
    wrong = draw.sample(range(len(rows)), round(FLIPPED_SHARE * len(rows)))
    for place in wrong:
        label, text = rows[place]
        rows[place] = draw.choice(sorted(labels - {label})), text
    file = written(rows, scratch / "flipped.jsonl")
    harness.train(file, out=scratch / "run")
    found = set(reviewed(scratch / "run", file, len(wrong))) & set(wrong)
    harness.row(f"of {len(wrong)} flipped labels, among as many top rows", f"{len(found) / len(wrong):.1%}")


def chosen(data: Path, scratch: Path) -> None:
    """The pool is the rest of banking77's training rows, whose own labels stand in for a person's."""
    start = harness.labelled_rows(data / "few/banking77/train.tsv.gz")
    known = {text for _, text in start}
    pool = [row for row in harness.labelled_rows(data / "banking77/train.tsv.gz") if row[1] not in known]

    def accuracy(added: list[tuple[str, str]], out: Path | None = None) -> float:
        file = written(start + added, scratch / "rows.jsonl")
        return harness.train(file, f"data.test={data / 'banking77/test.tsv.gz'}", out=out).result["test"]["accuracy"]

    harness.row(f"test accuracy from {len(start)} rows", f"{accuracy([], scratch / 'run'):.1%}")
    unlabelled = written([("", text) for _, text in pool], scratch / "pool.jsonl")
    added = [pool[place] for place in reviewed(scratch / "run", unlabelled, CHOSEN_ROWS)]
    harness.row(f"with {CHOSEN_ROWS} more, chosen by review", f"{accuracy(added):.1%}")
    draws = [accuracy(random.Random(seed).sample(pool, CHOSEN_ROWS)) for seed in range(RANDOM_DRAWS)]
    harness.row(f"with {CHOSEN_ROWS} more at random", f"{mean(draws):.1%} ({', '.join(f'{d:.1%}' for d in draws)})")


if __name__ == "__main__":
    harness.run_checks(__doc__, flipped, chosen)
