"""What a user gives beside the data reaches the recipe."""

import json

import pytest

import textnn
from textnn.pipeline.recipes import Summary
from textnn.pipeline.recipes.choice import recipe_for

QUICK = {"train.epochs": 1, "train.refit": False}


def test_a_tokenizer_key_reaches_the_part_that_reads_words(topics, tmp_path):
    textnn.train(topics, tmp_path, overrides=QUICK | {"tokenizer.max_size": 5})
    assert max(len(part["words"]) for part in json.loads((tmp_path / "vocabulary.json").read_bytes())) == 5


def test_two_labels_on_a_validation_row_alone_choose_the_recipe_for_several(files, tmp_path):
    (tmp_path / "valid.jsonl").write_text('{"text": "soup goal", "label": ["food", "sport"]}\n')
    model = textnn.train(
        files / "topics.csv", tmp_path / "run", overrides=QUICK | {"data.valid": tmp_path / "valid.jsonl"}
    )
    assert model.predict(["soup"])[0].labels is not None


@pytest.mark.parametrize(
    ("counts", "overrides", "has_svm"),
    [
        ({}, {}, False),
        ({"rows": 3000}, {}, True),
        ({"labels": 12}, {}, True),
        ({"words_per_row": 60}, {}, True),
        ({"multi_label": True}, {}, True),
        ({"is_pair": True}, {}, True),
        ({"rows": 150_000}, {}, True),  # there is no CNN
        ({}, {"mix.2.model.cost": 1.0}, True),
    ],
)
def test_the_svm_is_skipped_on_many_short_texts_of_many_labels_unless_a_part_is_named(counts, overrides, has_svm):
    summary = Summary(**{"rows": 20_000, "words_per_row": 12, "labels": 50} | counts)
    types = [part["model"]["type"] for part in recipe_for(summary, None, overrides)["mix"]]
    assert ("linear" in types) == has_svm


@pytest.mark.parametrize(("rows", "labels", "batch_size"), [(25_000, 2, 256), (10_000, 2, 64), (25_000, 20, 64)])
def test_the_bag_takes_big_steps_on_much_text_of_few_labels(rows, labels, batch_size):
    assert recipe_for(Summary(rows, 250, labels=labels), None, {})["train"]["batch_size"] == batch_size
