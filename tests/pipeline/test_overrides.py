"""What a user gives beside the data reaches the recipe."""

import json

import textnn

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
