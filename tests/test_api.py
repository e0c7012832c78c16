import logging
import random
import warnings
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import torch

import textnn
from textnn import TextnnError
from textnn.config.checking import check
from textnn.config.schema import Config
from textnn.pipeline.recipes import Summary
from textnn.pipeline.recipes.classifier import classifier_recipe


@pytest.fixture(scope="module")
def default(topics, tmp_path_factory):
    return textnn.train(topics, tmp_path_factory.mktemp("default"), quiet=True)


def test_labelled_rows_get_a_refitted_mix(default, topics):
    assert repr(default) == "<textnn classifier: dan + cnn + naive_bayes + linear, 3 labels>"
    assert len(default._run.trained_on) == len({text for text, _ in topics})
    assert [p.label for p in default.predict(["cheeses for dinner", "a buggy laptop"])] == ["food", "tech"]
    assert default.embed(["soup", ""]).shape[0] == 2


def test_a_recipe_is_an_ordinary_config_and_overrides_apply_on_top(files, tmp_path):
    first = textnn.train(files / "topics.csv", tmp_path / "a", overrides=["train.epochs=2", "train.loss=hinge"])
    assert [part.best_epoch for part in first._run.parts] == [2, 2, None, None]
    assert textnn.train(tmp_path / "a/config.yaml", tmp_path / "b").predict("soup") == first.predict("soup")


@pytest.mark.parametrize("labels", [2, 20, 5000])
@pytest.mark.parametrize(("rows", "words"), [(50, 9), (10**4, 20), (10**4, 3000), (10**6, 12), (10**8, 12)])
@pytest.mark.parametrize("multi_label", [False, True])
def test_a_recipe_is_valid_and_its_tables_bounded_for_any_shape(rows, words, labels, multi_label):
    summary = Summary(rows, words, 6 * words, labels, multi_label)
    model = check(Config, classifier_recipe(summary, None).settings, "recipe").model
    assert sum(bag.max_size for bag in model.features) * model.embedding.dim <= 12_000_000


@pytest.mark.parametrize(
    ("lines", "tokens"),
    [
        (["anna", "bob", "mary ann"], "character"),
        (["the cat sat , then left .", "a <unk> n't ran far"], "whitespace"),
        (["Well, the cat sat down.", "It left, as cats do!"], "word"),
    ],
)
def test_a_corpus_gets_the_tokens_that_suit_it(tmp_path, lines, tokens):
    model = textnn.train(lines * 5, tmp_path, overrides={"train.epochs": 1})
    assert model._run.tokenizers[0].config.type == tokens


def test_a_one_line_corpus_trains_and_an_empty_one_is_refused(tmp_path):
    assert np.isfinite(textnn.train(["just this one line"], tmp_path / "a").score("this line")[0].log_prob)
    with pytest.raises(TextnnError, match="no rows"):
        textnn.train(["", " "], tmp_path / "b")


def test_threads_share_a_model(default, topics):
    texts = [text for text, _ in topics]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(default.predict, texts)) == list(map(default.predict, texts))


def test_a_dataset_trains_and_its_workers_predict(topics, tmp_path):
    from datasets import Dataset

    rows = Dataset.from_list([{"text": text, "label": label} for text, label in topics])
    model = textnn.train(rows, tmp_path, overrides={"model.type": "linear"})
    mapped = rows.map(
        lambda batch: {"given": [p.label for p in model.predict(batch["text"])]}, batched=True, num_proc=2
    )
    assert list(mapped["given"]) == list(rows["label"])


def test_the_callers_state_is_left_as_it_was(fit):
    def state():
        seeds = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()
        modes = torch.get_num_threads(), torch.is_grad_enabled(), torch.tensor(1e-39).mul(1.0).item()
        return seeds, modes, logging.root.level, logging.root.handlers[:], warnings.filters[:]

    fit("dan")  # imports add warning filters of their own
    before = state()
    textnn.load(fit("cnn", {"model.dropout": 0.5}).path).predict(["soup"])
    textnn.load(fit("ngram_lm").path).sample()
    assert state() == before


def test_the_callers_torch_modes_do_not_change_the_model(fit):
    expected = fit("cnn").predict(["soup"])
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            assert fit("cnn").predict(["soup"]) == expected
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(("texts", "message"), [(["fine", None], "text 2 is None"), (["\ud800"], "not valid Unicode")])
def test_what_is_not_text_is_named(default, texts, message):
    with pytest.raises(TextnnError, match=message):
        default.predict(texts)


def test_a_table_gives_its_texts_and_never_its_column_names(default):
    table = pd.DataFrame({"id": [1, 2, 3], "text": ["soup", "goal", "code"]})
    expected = default.predict(["soup", "goal", "code"])
    for form in (table, table.to_dict("list"), table.to_dict("records"), table["text"]):
        assert default.predict(form) == expected
    assert default.predict(table.to_dict("records")[0]) == expected[:1]
    with pytest.raises(TextnnError, match="none of the columns text"):
        default.predict(table.rename(columns={"text": "body"}))


def test_arguments_of_the_wrong_shape_are_named(fit):
    with pytest.raises(TextnnError, match="zip"):
        textnn.train(["soup", "goal"], ["food", "sport"])
    with pytest.raises(TextnnError, match="one string"):
        fit("kneser_ney").next_words(["the"])


def test_sampling_obeys_its_options(fit):
    model = fit("kneser_ney")
    likeliest = [word for word, _ in model.next_words("the", 2)]

    def next_words(**options):
        return {text.split()[1] for text in model.sample("the", 200, max_tokens=1, seed=0, **options)}

    assert next_words(temperature=0) == next_words(top_p=0.01) == next_words(temperature=1e-4) == {likeliest[0]}
    assert next_words(top_k=2) == set(likeliest) < next_words()
    assert model.sample(n=5, seed=1) == model.sample(n=5, seed=1) != model.sample(n=5, seed=2)
    assert model.sample(lines=3, seed=0)[0].count("\n") == 2


def test_a_score_sums_its_lines_and_pays_for_spelling(fit):
    model = fit("kneser_ney")
    first, second, both, empty = model.score(["the cat", "a zebra", "the cat\r\n\na zebra\n", ""])
    assert (both.log_prob, both.tokens, both.oov) == (pytest.approx(first.log_prob + second.log_prob), 6, 1)
    assert empty.tokens == 1
    marked, short, long = (score.log_prob for score in model.score(["a <unk>", "a zq", "a zqzqzqzq"]))
    assert marked > short > long
    assert model.evaluate(["a zq"])["perplexity"] == pytest.approx(np.exp(-marked / 3))
    assert model.evaluate(["a zq"])["bits_per_character"] == pytest.approx(-short / np.log(2) / 5)


def test_mixture_weights_are_fitted_unless_given(fit):
    unigrams = {"model": {"type": "kneser_ney", "order": 1}}
    fitted, given = (fit("kneser_ney", {"mix": [unigrams | extra]})._run.parts for extra in ({}, {"weight": 0.4}))
    assert fitted[0].weight > 0.95
    assert [part.weight for part in given] == [0.6, 0.4]


def test_bpe_reads_one_long_word_in_stretches(fit, topics):
    """Merging within a whole word takes time that grows with the square of its length."""
    model = fit(
        "naive_bayes", {"tokenizer.type": "bpe"}, rows=[*topics, *[("ab" * 20_000 + f" {n}", "tech") for n in range(5)]]
    )
    assert 10 < max(map(len, model.tokenize("ab" * 20_000))) < 1000


def test_a_threshold_may_be_any_kind_of_number(fit):
    model = fit("linear")
    for threshold in (Decimal("0.999999"), torch.tensor(0.999999)):
        assert model.predict("the", threshold=threshold)[0].label is None
    with pytest.raises(TextnnError, match=r"the threshold is '0\.5'"):
        model.predict("the", threshold="0.5")


def test_a_model_of_numbers_says_so(fit):
    model = fit("linear", {"data.label_type": "number"}, [(f"w{n}", n) for n in range(20)])
    assert repr(model) == "<textnn classifier: linear, a number>"
