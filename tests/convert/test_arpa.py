import gzip
import math
import random

import numpy as np
import pytest

from textnn.api import model_of
from textnn.convert.arpa import read_arpa
from textnn.runtime.errors import TextnnError

SMALL = """\\data\\
ngram 1=5
ngram 2=2

\\1-grams:
-99\t<s>\t-0.5
-1\t</s>
-2\t<UNK>
-0.5\ta\t-0.25
-0.75\tcafe\u0301

\\2-grams:
-0.125\t<s> a
-0.25\ta cafe\u0301

\\end\\
"""


def imported(tmp_path, text, name="model.arpa"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return model_of(read_arpa(tmp_path / name))


def log10s(model, text):
    return [token.log_prob / math.log(10) for token in model.score(text, per_token=True, spelling=False)[0].per_token]


def pruned_model(seed, keeps_contexts):
    """Random entries, of which many lack a back-off or their suffix. Also, texts that meet them."""
    draw = random.Random(seed)
    lines = [["<s>", *draw.choices(["a", "b", "c", "d", "<unk>"], k=draw.randint(0, 9)), "</s>"] for _ in range(80)]
    entries = {}
    for n in range(1, 5):
        for ngram in sorted({tuple(line[i : i + n]) for line in lines for i in range(len(line) - n + 1)}):
            if n == 1 or (draw.random() < 0.85 and (ngram[:-1] in entries or not keeps_contexts)):
                has_backoff = n < 4 and draw.random() < 0.6
                entries[ngram] = round(-draw.uniform(1, 3), 3), round(draw.uniform(-1, 0.2), 3) * has_backoff
    orders = [[ngram for ngram in entries if len(ngram) == n] for n in range(1, 5)]
    text = "\\data\\\n" + "".join(f"ngram {n}={len(ngrams)}\n" for n, ngrams in enumerate(orders, 1))
    for n, ngrams in enumerate(orders, 1):
        text += f"\n\\{n}-grams:\n"
        for ngram in draw.sample(ngrams, len(ngrams)):
            log_prob, backoff = entries[ngram]
            text += f"{log_prob}\t{' '.join(ngram)}" + (f"\t{backoff}\n" if backoff else "\n")
    return text + "\n\\end\\\n", entries, lines


def test_a_pruned_file_gives_kenlms_score_for_each_token(tmp_path):
    kenlm = pytest.importorskip("kenlm")
    text, _, lines = pruned_model(0, keeps_contexts=True)
    ours = imported(tmp_path, text)
    theirs = kenlm.Model(str(tmp_path / "model.arpa"))
    for line in (" ".join(line[1:-1]).replace("<unk>", "new") for line in lines):
        assert log10s(ours, line) == pytest.approx([score for score, _, _ in theirs.full_scores(line)], abs=1e-5)


def test_an_ngram_whose_context_was_pruned_still_counts(tmp_path):
    text, entries, lines = pruned_model(1, keeps_contexts=False)
    model = imported(tmp_path, text)

    def expected(ngram):
        return entries[ngram][0] if ngram in entries else entries.get(ngram[:-1], (0, 0))[1] + expected(ngram[1:])

    for line in lines:
        wanted = [expected(tuple(line[max(0, end - 4) : end])) for end in range(2, len(line) + 1)]
        assert log10s(model, " ".join(line[1:-1])) == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("m.arpa", SMALL),
        ("m.arpa.gz", gzip.compress(SMALL.encode())),
        ("m.lm", "\ufeff" + SMALL.replace("\n", "\r\n").replace("\t", "  ")),
        (
            "m.arpa",
            "# made by a toolkit\n\n" + SMALL.replace("ngram 1=", "ngram  1=   ").replace("<UNK>", "<unk>")[:-1],
        ),
    ],
    ids=["plain", "gzip", "windows", "preamble"],
)
def test_a_file_is_read_however_it_was_saved(tmp_path, name, data):
    model = imported(tmp_path, data, name)
    assert log10s(model, "a café A") == pytest.approx([-0.125, -0.25, -2, -1])
    assert model.sample(temperature=0, max_tokens=2) == ["a café"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mmap lm http://kheafield.com/code format version 5\n\0", "binary file of KenLM"),
        ("", "not an ARPA file"),
        (SMALL[: SMALL.index("-0.25\ta c")], "ends with 1 of its 2-grams"),
        (SMALL.replace("\\end\\", ""), r"it ends where .*\\end"),
        (SMALL.replace("ngram 2=2", "ngram 2=1"), r"line 14: .* stands where"),
        (SMALL.replace("ngram 2=2", "ngram 3=2"), "line 3: 'ngram 3=2'"),
        (SMALL.replace("-0.5\ta", "0.5\ta"), "line 9: .* of 0 or less"),
        (SMALL.replace("-0.125", "nan"), "line 13: 'nan <s> a'"),
        (SMALL.replace("<s> a", "<s> b"), "line 13: 'b' is not among the 1-grams"),
        (SMALL.replace("a cafe\u0301", "<s> a"), "1 repeat"),
        (SMALL.replace("-2\t<UNK>", "-2\ta"), "line 10: .* repeat 'a'"),
        (SMALL.replace("</s>", "end"), "lack <s> or </s>"),
    ],
)
def test_a_damaged_file_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(TextnnError, match=message):
        imported(tmp_path, text)


def test_words_that_no_text_can_hold_and_a_missing_unknown_word_are_named(tmp_path, capsys):
    model = imported(tmp_path, SMALL.encode().replace(b"<UNK>", b"\xff"))
    said = capsys.readouterr().err
    assert "no text will match 1 word" in said
    assert "has no <unk>" in said
    assert log10s(model, "new") == pytest.approx([-100.5, -1])


@pytest.mark.parametrize("word", ["10\u00a0m", "a\fb", "\x1c", "\u3000", "é\vé"])
def test_words_are_cut_where_kenlm_cuts_them(tmp_path, word):
    model = imported(tmp_path, SMALL.replace("cafe\u0301", word))
    text = f"a\t{word}\0 a\n{word}"
    assert model.tokenize(text) == ["a", word, "a", word]
    assert log10s(model, text) == pytest.approx([-0.125, -0.25, -0.5, -1.25, -1.25, -1])
    assert model.score(text)[0].log_prob == pytest.approx(-4.375 * math.log(10))


def test_a_model_that_knows_almost_no_word_says_so(cli, tmp_path):
    (tmp_path / "model.arpa").write_text(SMALL, "utf-8")
    cli("import", "model.arpa", "--out", "run")
    for text, is_strange in (("A A A A A A", True), ("a A a A a A", False)):
        (tmp_path / "texts.txt").write_text(f"{text}\n" * 3)
        kept = cli("filter", "run", "--input", "texts.txt", "--best-share", 0.5, "--output", f"{is_strange}.txt")
        for ended in (cli("score", "run", text), kept):
            assert ended.err.count("almost every word is unknown") == is_strange


def test_an_export_reads_back_with_its_marks_escaped_and_warns_of_a_high_order(cli, fit, stories, tmp_path):
    lines = [*stories, "a <s> <UNK> </s> <unk>"] * 2
    keys = {"tokenizer.type": "whitespace", "tokenizer.lowercase": False, "model.order": 7, "model.min_counts": [1, 3]}
    model = fit("kneser_ney", keys, lines)
    assert "only orders 2 to 6" in cli("export", model.path, "--format", "arpa", "--out", "m.arpa").err
    assert "<UNK>" not in (tmp_path / "m.arpa").read_text()
    copy = model_of(read_arpa(tmp_path / "m.arpa"))
    for text in (stories[0], "cat the unheard bone .", ""):
        np.testing.assert_allclose(log10s(copy, text), log10s(model, text), atol=1e-5)
