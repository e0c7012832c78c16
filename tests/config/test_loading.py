from pathlib import Path

import pytest

from textnn import TextnnError
from textnn.config.checking import check
from textnn.config.loading import overridden, parse_overrides, read_settings
from textnn.config.schema import Config
from textnn.config.yaml_text import dump_yaml, parse_yaml
from textnn.data.sources import files_of

CONFIGS = Path(__file__).parents[2] / "configs"


def config(*overrides, kind="cnn"):
    return check(Config, overridden({"model": {"type": kind}}, parse_overrides(overrides)), "c.yaml")


@pytest.mark.parametrize("path", sorted(CONFIGS.rglob("*.yaml")), ids=lambda path: path.stem)
def test_a_shipped_config_is_valid_and_survives_being_saved(path):
    first = check(Config, read_settings(path), str(path))
    assert check(Config, parse_yaml(dump_yaml(first.model_dump(mode="json")), "saved"), "saved") == first


@pytest.mark.parametrize(
    ("kind", "override", "message"),
    [
        ("cnn", "train.epoch=3", "unknown key train.epoch. Did you mean train.epochs?"),
        ("cnn", "train.lr=0.1", "Did you mean train.optimizer.lr?"),
        ("cnn", "epochs=3", "as in train.epochs=3"),
        ("cnn", "train.epochs=many", "train.epochs is 'many'. It should be a valid integer"),
        ("cnn", "train.epochs=true", "train.epochs is True"),
        ("cnn", "train.l2=1e39", "train.l2 is 1e+39. It should be less than"),
        ("cnn", "train.optimizer.lr=1e39", "train.optimizer.lr is 1e+39"),
        ("cnn", "model.embedding.scale=1e39", "model.embedding.scale is 1e+39"),
        ("cnn", f"train.batch_size={10**20}", "train.batch_size is 1000"),
        ("naive_bayes", "model.alpha=1e-50", "model.alpha is 1e-50"),
        ("naive_bayes", "model.features=[{type: word_ngrams, weighting: tfidf, idf_power: 1e20}]", "idf_power is"),
        ("rnn", "model.layers=1000000", "model.layers is 1000000"),
        ("cnn", "model.type=cnnn", "Did you mean cnn?"),
        ("cnn", "model.pooling=[max, avg]", "model.pooling.1 is 'avg'. Choose one of sum, mean, max, min"),
        ("cnn", "model.features=[{sizes: 2}]", "type is missing. Choose one of word_ngrams, char_ngrams"),
        ("cnn", "train.optimizer=sgd", "train.optimizer.type"),
        ("dan", "model.filters=3", "model.filters has no effect on dan: it is a key of cnn"),
        ("cnn", "train.optimizer.momentum=0.9", "it is a key of sgd"),
        ("cnn", "model.residual=true", "residual has no effect without hidden layers"),
        ("cnn", "train.softmax=sampled", "train.softmax has no effect on a classifier"),
        ("cnn", "model.tag_dim=4", "without data.tags"),
        ("cnn", "train.metric=perplexity", "a classifier has no perplexity"),
        ("cnn", "mix=[{model: {type: ngram_lm}}]", "can't be mixed"),
        ("cnn", "mix=[{model: {type: dan}, train: {refit: true}}]", "Move it to train.refit"),
        ("ngram_lm", "train.label_smoothing=0.1", "train.label_smoothing has no effect on a language model"),
        ("ngram_lm", "data.label=x", "data.label has no effect on a language model"),
        ("kneser_ney", "train.epochs=3", "train.epochs has no effect on a counted model"),
    ],
)
def test_a_mistake_names_its_key_and_the_fix(kind, override, message):
    with pytest.raises(TextnnError) as error:
        config(override, kind=kind)
    assert message in str(error.value)


def test_a_choice_may_be_in_any_case_and_a_number_in_quotes():
    typed = config(
        "model.activation=GELU", "model.pooling=[Max]", "train.optimizer={type: AdamW, lr: '1e-2'}", kind="CNN"
    )
    assert typed == config("model.activation=gelu", "train.optimizer={type: adamw, lr: 0.01}")
    assert config("data.label='2'", "data.text=Mean").data.label == ("2",)


def test_yaml_means_what_was_typed():
    found = config("train.optimizer.lr=1e-3", "train.class_weights={no: 1, yes: 2, 010: 3, 1.0: 4}", "data.label=no")
    assert found.train.optimizer.lr == 0.001
    assert found.train.class_weights == {"no": 1, "yes": 2, "010": 3, "1.0": 4}
    assert found.data.label == ("no",)
    assert config("tokenizer.lowercase=no", "data.header=yes").tokenizer.lowercase is False
    names = ["no", "010", "08", "1e3", "null", "", "true", "a: b"]
    assert parse_yaml(dump_yaml(names), "saved") == names


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2\n", "line 2: the key seed is repeated"),
        ("model:\n\ttype: dan\n", "Indent with spaces"),
        ("a: !!python/object/apply:os.getcwd []\nb: 1", "line 1"),
        ("a: " + "[" * 5000, "limit of 32 levels"),
        ("a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60)), "aliases"),
        ("a: &a [*a]\nb: 1", "recursive"),
        ("#" * 2_000_000, "limit of 1,000,000 bytes"),
        ("just words", "a config holds keys"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_yaml_is_refused(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(TextnnError, match=message):
        read_settings(tmp_path / "c.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_reads_the_same_however_it_was_saved(tmp_path, encoding):
    text = "# Les réglages du modèle, déjà vérifiés\r\ndata:\r\n  label: catégorie\r\ntrain:\r\n"
    (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
    assert read_settings(tmp_path / "c.yaml") == {"data": {"label": "catégorie"}}


def test_a_config_in_another_encoding_is_refused_as_yaml_demands(tmp_path):
    (tmp_path / "c.yaml").write_bytes("data: {label: catégorie}".encode("cp1252"))
    with pytest.raises(TextnnError, match="Save it as UTF-8"):
        read_settings(tmp_path / "c.yaml")


def test_paths_start_at_the_file_and_those_of_overrides_at_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/c.yaml").write_text("data: {train: [a.csv, 'demo:pydoc'], valid: ../b.csv}")
    monkeypatch.chdir(tmp_path)
    data = overridden(read_settings(Path("sub/c.yaml")), parse_overrides(["data.test=*.csv"]))["data"]
    assert data == {
        "train": [str(tmp_path / "sub/a.csv"), "demo:pydoc"],
        "valid": str(tmp_path / "b.csv"),
        "test": str(tmp_path / "*.csv"),
    }


def test_a_new_type_drops_the_old_ones_keys_and_says_so(capsys):
    settings = {"model": {"type": "cnn", "filters": 5, "dropout": 0.5}}
    changed = overridden(settings, parse_overrides(["model.queries=2", "model.type=attention"]))
    assert changed == {"model": {"type": "attention", "dropout": 0.5, "queries": 2}}
    assert "drops the old type's keys: filters" in capsys.readouterr().err


def test_a_part_of_a_mix_inherits_the_keys_it_does_not_set():
    found = config("train.epochs=3", "mix=[{model: {type: dan}}]", "mix.0.train.batch_size=7")
    assert [(part.train.epochs, part.train.batch_size) for part in found.parts] == [(3, 64), (3, 7)]


def test_a_parts_train_keys_are_checked_beside_the_runs():
    part = "mix=[{model: {type: rnn_lm}, train: {negatives: 5, patience: 2}}]"
    assert config(part, "train.softmax=sampled", kind="ngram_lm").parts[1].train.negatives == 5
    with pytest.raises(TextnnError, match=r"mix\.0\.train\.patience has no effect when metric is last"):
        config(part, "train.softmax=sampled", "train.metric=last", kind="ngram_lm")
    with pytest.raises(TextnnError, match=r"Change mix\.0\.train\.metric"):
        config("mix=[{model: {type: dan}, train: {metric: last}}]", "train.schedule.type=plateau")
    assert config("mix=[{model: {type: dan}, train: {loss: hinge}}]", "train.label_smoothing=0.1").mix


@pytest.mark.parametrize("value", ["!!timestamp x", "!!int ''", "!!bool x", "!!map [1]", '"\\U99999999"'])
def test_a_value_that_does_not_fit_its_tag_is_refused(value):
    with pytest.raises(TextnnError, match="Correct the YAML"):
        parse_yaml(f"seed: {value}", "c.yaml")


def test_a_folder_or_file_with_an_odd_name_is_no_pattern_and_no_home(tmp_path):
    (folder := tmp_path / "try[1]").mkdir()
    names = ["a[2].csv", "~b.csv", "c.tsv"]
    for name in names:
        (folder / name).touch()
    (folder / "c.yaml").write_text("data: {train: ['a[2].csv', '~b.csv', '*.tsv']}")
    sources = read_settings(folder / "c.yaml")["data"]["train"]
    assert [path for source in sources for path in files_of(source)] == [folder / name for name in names]
