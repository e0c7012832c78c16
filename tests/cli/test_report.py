import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

MARKUP = "</td></title></svg><img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>"


@pytest.fixture
def page(cli, fit):
    rows = [(f"{MARKUP} w{i % 7} {i}", f"{i % 30}{MARKUP}") for i in range(300)]
    assert cli("report", fit("dan", rows=rows).path, "--out", "page.html").status == 0
    return Path("page.html")


def test_the_page_is_whole_and_needs_nothing_else(page):
    html = page.read_text()
    for words in ("95% interval", "Learning curves", "most confused of", "Accuracy at each", "confident mistakes"):
        assert words in html
    assert not re.search(r"<(script|img|link)|https?://|url\(", html)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_markup_in_texts_and_labels_stays_text_in_a_browser(page, tmp_path):
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom"
    flags += " --no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", page.absolute().as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert "&lt;script&gt;document.title='ran'&lt;/script&gt; w" in dom
    assert "<title>ran</title>" not in dom
    assert not re.search(r"<(img|script)", re.sub(r'title="[^"]*"', "", dom))


def test_a_language_model_shows_samples_and_surprises(cli, fit):
    path = fit("ngram_lm").path
    cli("report", path)
    assert all(words in (path / "report.html").read_text() for words in ("Samples", "most surprising", "Vocabulary"))


def test_runs_are_compared_with_a_warning_where_their_rows_differ(cli, fit):
    first, second, third = (fit("dan", keys).path for keys in ({}, {"model.dropout": 0.5}, {"data.split.seed": 1}))
    same = cli("report", first, second, "--json").json
    assert (same["differing"], same["warnings"]) == ({"model.dropout": [0, 0.5]}, [])
    (second / "evaluation.json").unlink()
    assert "different validation rows" in cli("report", first, second, third).err
    assert "different validation rows" in Path("report.html").read_text()


def test_a_sweep_lists_its_trials(cli, files):
    Path("c.yaml").write_text(f"data: {{train: {files / 'topics.csv'}}}\nmodel: {{type: linear}}")
    cli("sweep", "c.yaml", "sweep.space.train.optimizer.lr=[0.0123, 1e30]", "--out", "sweep")
    cli("report", "sweep")
    assert re.search("0.0123.*failed.*The best run", Path("sweep/report.html").read_text(), re.DOTALL)


def test_another_file_is_not_overwritten(cli, fit):
    Path("mine.html").write_text("mine")
    cli("report", fit("dan").path, "--out", "mine.html").refused("is not a report")


@pytest.mark.parametrize("change", [{"part": "0"}, {"part": 7}, {"train_loss": [1]}, {"valid": 3}, {"epoch": None}])
def test_a_wrong_type_in_the_metrics_is_named(cli, fit, change):
    path = fit("linear", {"train.epochs": 1}).path / "metrics.jsonl"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    cli("report", path.parent, "--out", "page.html").refused("metrics.jsonl, line 1", "Delete it")
