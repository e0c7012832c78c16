"""Reading and counting in a worker, while torch is imported."""

import os
import re
import signal
import subprocess
import sys
import threading

import pytest

from textnn.corpus import inputs, reading
from textnn.corpus.encoded import Corpus
from textnn.pipeline import head_start

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has workers")


@pytest.fixture
def rows(tmp_path, topics):
    lines = [f"{text},{label},shop {row % 3},{row % 5 + 1}" for row, (text, label) in enumerate(topics)]
    lines += ["bread and soup,,shop 1,2", f"{topics[0][0]},tech,shop 0,1"]  # each gets a warning
    (tmp_path / "rows.csv").write_text("\n".join(["text,label,shop,stars", *lines]) + "\n")
    return tmp_path / "rows.csv"


@pytest.fixture
def done_here(monkeypatch):
    """Lets a worker start although torch is in, and lists what this process still does itself."""
    done, read, tokenize = [], inputs.read_examples, Corpus._tokenize

    def reads(*arguments, **options):
        done.append("read")
        return read(*arguments, **options)

    def tokenizes(corpus):
        done.extend(["tokenise"] * (len(corpus.rows) > 50))  # the validation rows are fewer
        return tokenize(corpus)

    def start():
        monkeypatch.setattr(head_start, "_has_spare_time", lambda: True)
        monkeypatch.setattr(inputs, "read_examples", reads)
        monkeypatch.setattr(Corpus, "_tokenize", tokenizes)
        return done

    return start


def outcome(cli, tmp_path, *arguments):
    ended = cli("train", *arguments, "train.epochs=1", "--out", "run", "--overwrite")
    assert ended.status == 0, ended.err
    files = [(tmp_path / "run" / name).read_bytes() for name in ("model.safetensors", "config.yaml")]
    return files, re.sub(r"[\d.]+ s\b", "", ended.err + ended.out)


@pytest.mark.parametrize(
    ("keys", "left"),
    [
        ([], []),
        (["data.fields=shop", "data.weight=stars", "data.split.test=0.1"], []),
        (["--task", "lm", "data.text=text"], []),
        (["data.label=stars", "data.label_type=number"], ["tokenise", "tokenise"]),  # these rows are not foreseen
    ],
)
def test_a_run_and_its_notes_are_the_same_with_a_head_start(cli, tmp_path, rows, done_here, keys, left):
    plain, done = outcome(cli, tmp_path, rows, *keys), done_here()
    assert outcome(cli, tmp_path, rows, *keys) == plain
    assert done == left


def test_a_killed_workers_rows_are_read_anyway(cli, tmp_path, rows, done_here, monkeypatch):
    plain, done = outcome(cli, tmp_path, rows), done_here()
    monkeypatch.setattr(head_start, "_counted", lambda *_: signal.raise_signal(signal.SIGKILL))
    assert outcome(cli, tmp_path, rows) == plain
    assert "warning: " in plain[1]
    assert done[0] == "read"


@pytest.mark.parametrize("key", ["data.label=team", "model.colour=red", "train.device=cuda:99"])
def test_an_error_is_the_same_with_a_head_start(cli, rows, done_here, key):
    plain = cli("train", rows, key)
    plain.refused()
    done_here()
    assert cli("train", rows, key) == plain


def test_a_pipe_is_left_whole_for_this_process(cli, tmp_path, rows, done_here):
    os.mkfifo(pipe := tmp_path / "pipe.csv")
    threading.Thread(target=pipe.write_bytes, args=[rows.read_bytes()], daemon=True).start()
    done = done_here()
    assert "On 12 validation rows" in outcome(cli, tmp_path, rows, f"data.test={pipe}")[1]
    assert done[:2] == ["read", "read"]


def test_rows_that_outgrow_memory_come_from_the_cache(cli, tmp_path, rows, done_here, monkeypatch):
    plain, done = outcome(cli, tmp_path, rows), done_here()
    monkeypatch.setattr(reading, "SMALL_BYTES", 100)
    files, said = outcome(cli, tmp_path, rows)
    assert files == plain[0]
    assert said.count("warning: ") == plain[1].count("warning: ")
    assert done[0] == "read"


def test_the_worker_imports_no_torch_and_training_no_pandas(rows, tmp_path):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    code = """if True:
        import sys, textnn
        from textnn.pipeline import head_start

        def counted(*arguments, count=head_start._counted):
            corpora = count(*arguments)
            print(len(corpora), "torch" in sys.modules, flush=True)
            return corpora

        head_start._counted = counted
        textnn.train(sys.argv[1], sys.argv[2], overrides={"train.epochs": 1})
        print("pandas" in sys.modules)"""
    command, env = [sys.executable, "-c", code, rows, tmp_path / "run"], os.environ | {"OMP_NUM_THREADS": "2"}
    ended = subprocess.run(command, capture_output=True, text=True, env=env, check=False)
    assert ended.stdout == "2 False\nFalse\n", ended.stderr
