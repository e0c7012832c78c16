import numpy as np
import pytest
from torch.testing import assert_close

from textnn.models.serving import Predictors
from textnn.ops import bags

POOLINGS = {"model.pooling": ["sum", "mean", "max", "min"]}
STATES = {"model.pooling": ["last", "mean", "max"]}


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("dan", POOLINGS | {"model.embedding.subwords": [3]}),
        ("attention", {"model.queries": 3}),
        ("cnn", POOLINGS | {"model.widths": [1, 3, 7], "model.activation": "gelu"}),
        ("cnn", {"model.layers": 2, "model.widths": [3], "model.pooling": ["mean", "max"]}),
        ("rnn", STATES | {"model.layers": 2}),
        *(("rnn", STATES | {"model.bidirectional": True, "model.layers": n, "model.cell": "gru"}) for n in (1, 2, 3)),
    ],
)
def test_a_text_read_in_stretches_gives_what_it_gives_whole(fit, topics, monkeypatch, kind, keys):
    modules = Predictors(fit(kind, keys | {"train.max_steps": 3})._run.parts, 3, "cpu")
    words = " ".join(text for text, _ in topics).split()
    texts = [" ".join(words[:length]) for length in (0, 3, 4, 8, 9, 23)]
    whole = modules.embed({"text": texts})[0]
    monkeypatch.setattr(bags, "STRETCH", 4)
    assert_close(np.vstack([modules.embed({"text": [text]})[0] for text in texts]), whole)
