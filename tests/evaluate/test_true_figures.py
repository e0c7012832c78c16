"""No figure rests on a row whose label the model has seen. Random labels can be found only through a leak."""

import random
import shutil
from pathlib import Path

import pytest

import textnn

KILLED = Path(__file__).parents[1] / "runs/format_2_killed"
MEMORISING = "model.type=linear", "train.refit=true", "train.epochs=4", "data.split.valid=0.3"


def write(name, rows):
    Path(name).write_text("text,label\n" + "".join(f"{text},{label}\n" for text, label in rows))
    return name


def noise(count, seed):
    draw = random.Random(seed)
    return [(" ".join(f"w{draw.randrange(10**6)}" for _ in range(3)), draw.choice("ab")) for _ in range(count)]


def noisy_topics(topics, copies, seed):
    """One label in five is wrong, and each text is new."""
    draw = random.Random(seed)
    rows = [(f"{text} n{draw.randrange(10**9)}", label) for text, label in topics * copies]
    return [(text, draw.choice(rows)[1] if draw.random() < 0.3 else label) for text, label in rows]


def test_eval_of_a_refitted_run_gives_the_results_from_before_the_refit(cli):
    trained = cli("train", write("rows.csv", noise(400, 0)), *MEMORISING, "--out", "run", "--json").json
    Path("rows.csv").unlink()
    assert cli("eval", "run", "--json").json == trained["valid"] == textnn.load("run").evaluate()
    assert trained["valid"]["accuracy"] < 0.65 and trained["valid"]["trained_on"] == 0
    assert cli("eval", "run", "--target-precision", 0.9, "--json").json["at_precision"]["threshold"] is None
    point = cli("eval", "run", "--threshold", 0, "--json").json["at_threshold"]
    assert (point["share"], point["precision"]) == (1, pytest.approx(trained["valid"]["accuracy"]))


def test_a_run_without_its_held_out_results_asks_for_data(cli):
    cli("train", write("rows.csv", noise(100, 0)), *MEMORISING, "--out", "run")
    Path("run/held_out.safetensors").unlink()
    cli("eval", "run", "--target-precision", 0.9).refused("Give DATA")
    Path("run/evaluation.json").unlink()
    cli("eval", "run").refused("Give DATA")


def test_an_older_run_gives_what_it_recorded_before_its_refit_and_knows_its_rows(cli):
    shutil.copytree(KILLED / "teacher", "run")
    assert cli("eval", "run", "--json").json["rows"] == 12
    cli("eval", "run", "--threshold", 0.5).refused("DATA")
    figures = cli("eval", "run", KILLED / "rows.jsonl", "--json").json
    assert (figures["trained_on"], figures["unseen"]) == (120, None)


def test_trained_on_rows_are_set_apart_and_choose_no_threshold(cli):
    old, new = noise(300, 0), noise(200, 1)
    cli("train", write("rows.csv", old), *MEMORISING, "--out", "run")
    write("mixed.csv", [(text.upper().replace(" ", "  "), label) for text, label in old] + new)
    figures = cli("eval", "run", "mixed.csv", "--target-precision", 0.9, "--json").json
    alone = cli("eval", "run", write("new.csv", new), "--target-precision", 0.9, "--json").json
    assert (figures["rows"], figures["trained_on"], alone.pop("trained_on")) == (500, 300, 0)
    assert figures["unseen"] == alone and figures["accuracy"] > 0.7
    assert figures["at_precision"] == alone["at_precision"] and alone["at_precision"]["threshold"] is None
    assert cli("eval", "run", "mixed.csv").out.startswith(f"On 200 rows: accuracy {alone['accuracy']:.1%}")
    assert "says nothing of new ones" in cli("eval", "run", "rows.csv").out


def test_a_saved_threshold_is_that_of_the_same_rows_read_again(cli, topics):
    write("test.csv", noisy_topics(topics, 4, 1))
    cli(
        "train",
        write("rows.csv", noisy_topics(topics, 2, 0)),
        "model.type=linear",
        "data.test=test.csv",
        "--out",
        "run",
    )
    options = "--target-precision", 0.75, "--threshold", 0.6, "--json"
    saved, again = cli("eval", "run", *options).json, cli("eval", "run", "test.csv", *options).json
    assert saved["at_precision"]["threshold"] == pytest.approx(again["at_precision"]["threshold"], abs=1e-4)
    assert saved["at_threshold"] == again["at_threshold"]
    sure = [p.label for p in textnn.load("run").predict([t for t, _ in noisy_topics(topics, 4, 1)], threshold=0.6)]
    assert saved["at_threshold"]["answers"] == len(list(filter(None, sure)))


def test_near_copies_stay_on_one_side_of_a_split(cli):
    rows = [
        (form(text), label)
        for text, label in noise(150, 0)
        for form in (str, str.upper, lambda t: t.replace("w", "ｗ"))
    ]
    assert cli("train", write("rows.csv", rows), *MEMORISING, "--json").json["valid"]["accuracy"] < 0.7
    assert cli("inspect", "rows.csv", "--json").json["duplicates"] == 300


@pytest.mark.parametrize("own_file", [True, False], ids=["the same rows", "the teacher has more"])
def test_a_refitted_teacher_does_not_leak_into_its_students_score(cli, own_file):
    rows = noise(400, 0)
    teacher = cli("train", write("rows.csv", rows), *MEMORISING, "--out", "teacher", "--json").json
    Path("pool.txt").write_text("".join(f"{text} again\n" for text, _ in rows))
    mine = "rows.csv" if own_file else write("some.csv", rows[:300])
    ended = cli(
        "train", mine, *MEMORISING, "--teacher", "teacher", "data.unlabelled=pool.txt", "--out", "run", "--json"
    )
    assert ended.json["valid"]["accuracy"] < 0.68
    assert ended.json["comparison"]["teacher"]["accuracy"] == pytest.approx(teacher["valid"]["accuracy"], abs=0.15)
    assert cli("eval", "run", "rows.csv", "--json").json["trained_on"] == 400
    assert len(cli("review", "run", "pool.txt", "--json").records) == 400
    assert all(row["probability"] < 0.9 for row in cli("review", "run", "pool.txt", "-n", 5, "--json").records)


def test_a_teacher_that_cannot_be_fitted_again_gives_no_score(cli):
    cli("train", write("rows.csv", noise(200, 0)), *MEMORISING, "--out", "teacher")
    Path("teacher/config.yaml").unlink()
    Path("pool.txt").write_text("".join(f"{text}\n" for text, _ in noise(200, 1)))
    ended = cli("train", "rows.csv", *MEMORISING, "--teacher", "teacher", "data.unlabelled=pool.txt", "--json")
    assert ended.json["valid"] is None and "data.test" in ended.err


def test_an_adapted_run_is_validated_on_rows_that_its_parent_has_not_seen(cli):
    old = noise(300, 0)
    cli("train", write("old.csv", old), *MEMORISING, "--out", "parent")
    valid = cli("train", write("all.csv", old + noise(300, 1)), "train.init_from=parent", "--json").json["valid"]
    assert valid["accuracy"] < 0.68 and 15 < valid["rows"] < 45
    ended = cli("train", "old.csv", "train.init_from=parent", "--json")
    assert ended.json["valid"] is None and "data.valid" in ended.err


def test_one_fold_is_called_one_fold(cli, files):
    assert "fold 0 alone of 5" in cli("train", files / "topics.csv", "model.type=linear", "data.split.folds=5").out


def test_a_language_models_seen_lines_are_set_apart(fit, stories):
    figures = fit("kneser_ney", {"data.split.valid": 0}).evaluate([*stories[:9], "the dog sang a bone ."])
    assert (figures["trained_on"], figures["unseen"]["tokens"]) == (9, 7)
    assert figures["unseen"]["perplexity"] > 2 * figures["perplexity"]
