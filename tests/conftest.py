import itertools
import json
import os
import random
import subprocess
import sys
from dataclasses import dataclass

import pytest
import torch
from hypothesis import settings
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import textnn
from textnn.cli.app import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)  # the models here are too small for more

TOPICS = {
    "food": "bread soup cheese apple dinner",
    "sport": "goal match team coach league",
    "tech": "laptop server code bug network",
}
FILLER = "the a very today with about some new"


def topic_rows(count=120, seed=0):
    draw = random.Random(seed)
    rows = []
    for label in itertools.islice(itertools.cycle(TOPICS), count):
        words = draw.choices(TOPICS[label].split(), k=2) + draw.choices(FILLER.split(), k=draw.randint(1, 6))
        draw.shuffle(words)
        rows.append((" ".join(words), label))
    return rows


def story_lines(count=200, seed=0):
    draw = random.Random(seed)
    deeds = {"cat": "chased the mouse", "dog": "buried a bone", "bird": "sang"}
    animals = draw.choices(list(deeds), k=count)
    return [f"the {draw.choice(['old', 'small', 'happy'])} {animal} {deeds[animal]} ." for animal in animals]


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEXTNN_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def topics():
    return topic_rows()


@pytest.fixture(scope="session")
def stories():
    return story_lines()


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for name, seed in (("topics", 0), ("more", 1)):
        rows = "".join(f"{text},{label}\n" for text, label in topic_rows(seed=seed))
        (folder / f"{name}.csv").write_text("text,label\n" + rows)
    (folder / "stories.txt").write_text("\n".join(story_lines()) + "\n")
    return folder


@pytest.fixture(scope="session")
def fit(tmp_path_factory, files):
    """Trains a small model of a type, with dotted keys overridden, on the toy data of its kind or on `rows`."""

    def fit(kind, keys=None, rows=None, out=None, **options):
        language = kind.endswith("_lm") or kind == "kneser_ney"
        base = {"data.train": files / ("stories.txt" if language else "topics.csv"), "model.type": kind}
        if kind not in ("naive_bayes", "class_lm", "kneser_ney"):
            base |= {"train.epochs": 2, "train.optimizer.lr": 0.02, "train.batch_size": 64 if language else 16}
            base |= {"train.precision": "float32"} | (
                {} if kind in ("linear", "fasttext") else {"model.embedding.dim": 8}
            )
        base |= {"model.bucket": 5000} if kind == "fasttext" else {}
        base |= {"cnn": {"model.filters": 6}, "rnn": {"model.state": 6}, "rnn_lm": {"model.state": 12}}.get(kind, {})
        base |= {"model.hidden": [12]} if kind in ("dan", "ngram_lm") else {}
        if rows is not None:
            base["data.train"] = tmp_path_factory.mktemp("rows") / "rows.jsonl"
            objects = (r if isinstance(r, dict | str) else {"text": r[0], "label": r[1]} for r in rows)
            base["data.train"].write_text("".join(json.dumps(row) + "\n" for row in objects))
        out = out or tmp_path_factory.mktemp("run")
        model = textnn.train({"model": {}}, out, overrides=base | (keys or {}), **options)
        model.path = out
        return model

    return fit


@pytest.fixture(scope="session")
def bert(tmp_path_factory, topics):
    """A random one, whose words' vectors alone tell the topics apart."""
    transformers = pytest.importorskip("transformers")
    folder = tmp_path_factory.mktemp("bert")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "query", ":", *sorted({w for text, _ in topics for w in text.split()})]
    tokenizer = Tokenizer(models.WordLevel({word: place for place, word in enumerate(words)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.save(str(folder / "tokenizer.json"))
    sizes = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 2, "intermediate_size": 32}
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=len(words), max_position_embeddings=18, **sizes)
    transformers.BertModel(config).save_pretrained(folder)
    return folder


@dataclass
class Ended:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def records(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.split("\n")[:-1]]

    def refused(self, *mentions, status=2):
        last = self.err.strip().split("\n")[-1]
        assert (self.status, self.out) == (status, ""), self.err
        assert last.startswith("error: ")
        assert all(mention in last for mention in mentions), last


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, stdin=b""):
        capsys.readouterr()
        (tmp_path / ".stdin").write_bytes(stdin)
        monkeypatch.setattr(sys, "argv", ["textnn", *map(str, arguments)])
        with (tmp_path / ".stdin").open() as file, pytest.raises(SystemExit) as ending:
            monkeypatch.setattr(sys, "stdin", file)
            main()
        return Ended(ending.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def spawn():
    """Starts the command in a process of its own."""
    children = []

    def start(*arguments, launcher=(), env=None, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, *launcher, "-m", "textnn", *map(str, arguments)]
        env = os.environ | {"OMP_NUM_THREADS": "1"} | (env or {})
        children.append(subprocess.Popen(command, text=True, env=env, **pipes, **options))
        return children[-1]

    yield start
    for child in children:
        child.kill()
        child.wait()
