import json
from pathlib import Path

import pytest

import textnn
from textnn.tools.sweep import Sweep


@pytest.fixture
def sweep(cli, files):
    Path("c.yaml").write_text(
        f"data: {{train: {files / 'topics.csv'}}}\nmodel: {{type: linear}}\ntrain: {{epochs: 1, metric: loss}}"
    )
    return lambda *arguments: cli("sweep", "c.yaml", *arguments)


def test_a_grid_survives_a_failure_averages_and_leaves_the_best_ready(sweep, files):
    space = "sweep.space.train.optimizer.lr=[1e30, 1e-9, 0.1]", "sweep.space.model.word_dropout=[0, 0.5]"
    found = sweep(*space, "sweep.seeds=2", "sweep.folds=3", f"data.test={files / 'more.csv'}", "--json").json
    trials = found["trials"]
    assert [trial["values"]["train.optimizer.lr"] for trial in trials] == [0.1, 0.1, 1e-9, 1e-9, 1e30, 1e30]
    assert "diverged" in trials[-1]["error"]
    assert len(set(trials[0]["scores"])) == 6
    assert trials[0]["mean"] == pytest.approx(sum(trials[0]["scores"]) / 6)
    assert trials[0]["spread"] > 0
    assert found["test"]["rows"] == 120
    assert textnn.train(found["config"]).predict("soup") == textnn.load(found["run"]).predict("soup")


@pytest.mark.parametrize("method", ["grid", "random", "tpe"])
def test_an_interrupted_sweep_resumes_to_the_same_trials(sweep, monkeypatch, method):
    rates = "[0.01, 0.02, 0.03]" if method == "grid" else "{low: 1e-3, high: 0.1, log: true}"
    arguments = f"sweep.method={method}", "sweep.trials=12", f"sweep.space.train.optimizer.lr={rates}"
    arguments = *arguments, "sweep.space.train.batch_size=[8, 16, 32, 64]", "--json"
    whole, real, calls = sweep(*arguments, "--out", "whole").json, Sweep._try, []

    def interrupted(self, values):
        calls.append(values)
        if len(calls) == 11:
            raise KeyboardInterrupt
        return real(self, values)

    monkeypatch.setattr(Sweep, "_try", interrupted)
    assert sweep(*arguments, "--out", "broken").status == 130
    sweep(*arguments, "--out", "broken").refused("--resume")
    sweep(*arguments, "train.epochs=2", "--out", "broken", "--resume").refused("train.epochs changed")
    resumed = sweep(*arguments, "--out", "broken", "--resume").json
    assert len(calls) == 13
    assert len({json.dumps(trial["values"]) for trial in whole["trials"]}) == 12
    assert [t | {"seconds": 0} for t in resumed["trials"]] == [t | {"seconds": 0} for t in whole["trials"]]


def test_folds_need_no_search_space(sweep):
    (trial,) = sweep("sweep.folds=3", "--json").json["trials"]
    assert len(set(trial["scores"])) == 3


def test_the_table_is_ranked_and_types_can_be_swept(sweep):
    lines = sweep("sweep.space.model.type=[linear, dan]", "sweep.space.train.optimizer.lr=[1e-9, 0.1]").out.splitlines()
    assert lines[0].split()[:3] == ["trial", "valid", "loss"]
    assert [line.split()[-1] for line in lines[1:5]] == ["0.1", "0.1", "1e-09", "1e-09"]


def test_a_bad_space_is_refused_before_training(sweep):
    sweep().refused("sweep.space is empty")
    sweep("sweep.space.train.epoch=[1, 2]").refused("unknown key train.epoch")
    sweep("sweep.space.train.epochs=[1, -2]").refused("train.epochs is -2")
    sweep("sweep.space.seed=[1, 2]").refused("sweep.seeds")
    sweep("sweep.space.train.l2={low: 0, high: 1}").refused("a grid needs a list")
    sweep("sweep.space.train.epochs=[1, 2]", "data.split.valid=0").refused("chooses on validation rows")
    assert not Path("runs").exists()


def test_a_range_of_whole_ends_suits_its_key(sweep):
    space = "sweep.space.train.l2={low: 0, high: 1}", "sweep.space.train.batch_size={low: 8, high: 64}"
    (trial,) = sweep(*space, "sweep.method=random", "sweep.trials=1", "--json").json["trials"]
    assert 0 < trial["values"]["train.l2"] < 1
    assert isinstance(trial["values"]["train.batch_size"], int)


def test_a_small_vocabulary_does_not_win_by_its_perplexity(cli, files):
    Path("c.yaml").write_text(f"data: {{train: {files / 'stories.txt'}}}\nmodel: {{type: kneser_ney}}")
    found = cli("sweep", "c.yaml", "sweep.space.tokenizer.max_size=[2, 100]", "--json").json
    assert (found["metric"], found["trials"][0]["values"]) == ("bits_per_character", {"tokenizer.max_size": 100})


def test_a_sweep_killed_at_its_first_save_resumes(sweep):
    Path("runs/c-sweep").mkdir(parents=True)
    Path("runs/c-sweep/sweep.json.partial").write_text("{")
    assert sweep("sweep.space.train.epochs=[1, 2]", "--resume", "--json").json["run"] == str(Path("runs/c-sweep/best"))
    assert not list(Path("runs").rglob("*.partial"))


def test_a_sweep_from_before_a_key_was_added_resumes_and_may_find_a_better_run(sweep):
    arguments = "sweep.space.train.optimizer.lr=[1e-9, 0.1]", "--out", "s", "--resume", "--json"
    first = sweep(*arguments, "sweep.trials=1").json
    record = json.loads(Path("s/sweep.json").read_bytes())
    del record["identity"]["data"]["label_type"]
    Path("s/sweep.json").write_text(json.dumps(record))
    assert sweep(*arguments).json["valid"]["loss"] < first["valid"]["loss"]


def test_a_sweep_of_the_first_release_is_not_ranked_beside_new_trials(sweep):
    arguments = "sweep.space.train.optimizer.lr=[1e-9, 0.1]", "--out", "s", "--resume"
    sweep(*arguments, "sweep.trials=1")
    record = json.loads(Path("s/sweep.json").read_bytes())
    del record["identity"]["tokenizer"]["normalize"]
    Path("s/sweep.json").write_text(json.dumps(record))
    sweep(*arguments).refused("0.1.0", "other held-out rows")


def test_trials_start_from_a_run_as_training_does(cli, fit, files):
    Path("c.yaml").write_text(
        f"data: {{train: {files / 'more.csv'}}}\ntrain: {{init_from: {fit('dan').path}, metric: loss}}"
    )
    found = cli("sweep", "c.yaml", "sweep.space.train.epochs=[1, 2]", "--json").json
    assert found["trials"][0]["mean"] == found["valid"]["loss"]
    cli("sweep", "c.yaml", "sweep.space.model.embedding.dim=[8, 16]").refused("architecture is kept")
