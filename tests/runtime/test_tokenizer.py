import unicodedata
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
import regex
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from textnn.config.tokenizer import TokenizerConfig
from textnn.corpus.counting import frequent_words
from textnn.corpus.features import learn_bpe
from textnn.runtime.tokenizer import Tokenizer
from textnn.runtime.vocabulary import LINE_END, UNKNOWN, Vocabulary

TEXTS = st.lists(st.text() | st.text(" \t\n\x1c\x85\xa0\u2003aAΣé\u0301.<unk>"), max_size=6)


def spelt(tokens):
    return [[tokens.lexicon[i] for i in tokens.texts.take(np.array([row])).ids] for row in range(len(tokens))]


@pytest.mark.parametrize(
    ("kind", "text", "tokens"),
    [
        ("word", "It's 5pm, OK?", ["it", "'", "s", "5pm", ",", "ok", "?"]),
        ("word", "हिन्दी भाषा।", ["हिन्दी", "भाषा", "।"]),
        ("word", "我爱NLP。", ["我", "爱", "nlp", "。"]),
        ("word", "Cafe\u0301 café", ["café", "café"]),
        ("word", "hi👩‍👩‍👧🇫🇷👍🏽", ["hi", "👩‍👩‍👧", "🇫🇷", "👍🏽"]),
        ("word", "naïve_1 #\ufe0f\u20e3 <unk>s", ["naïve_1", "#\ufe0f\u20e3", "<unk>", "s"]),
        ("word", "a\xa0b\u3000c", ["a", "b", "c"]),
        ("whitespace", " It's  5pm, ", ["it's", "5pm,"]),
        ("character", "e\u0301 👍🏽", ["é", " ", "👍🏽"]),
    ],
)
def test_tokens_are_right_in_any_script(kind, text, tokens):
    assert spelt(Tokenizer(TokenizerConfig(type=kind))([text])) == [tokens]


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("KIRMIZI İstanbul i\u0307yi", "kırmızı istanbul iyi"),
        ("ﺍﻟﺴﻼﻡ كَتَبَ جمـــيل", "السلام كتب جميل"),
        ("proﬁt oﬃce STRASSE", "profit office straße"),
        ("ＧＰＵ１２， 𝐛𝐨𝐥𝐝 ⓞⓚ ｶﾞ", "gpu12, bold ok ガ"),
        ("ex\u00adam\u200bple \u200b \ufeffone", "example one"),
    ],
)
def test_normalising_reads_each_form_of_a_letter_as_the_plain_one(typed, plain):
    on, off = (Tokenizer(TokenizerConfig(normalize=normalize)) for normalize in (True, False))
    assert spelt(on([typed])) == spelt(on([plain]))
    assert spelt(off([typed])) != spelt(off([plain]))


def test_normalising_keeps_marks_that_are_letters_and_symbols():
    on, off = (Tokenizer(TokenizerConfig(normalize=normalize)) for normalize in (True, False))
    text = "हिन्दी भाषा น้ำที่นี่ café brand™ ½ … ㅋㅋ 👩‍👩‍👧"
    assert spelt(on([text])) == spelt(off([text]))


def test_a_normalised_word_is_found_whole_in_the_text_as_typed():
    text = "a ﬁ\u00adnal ＯＫ"
    assert [text[a:b] for a, b in Tokenizer(TokenizerConfig(normalize=True)).word_spans(text)] == text.split()


@given(TEXTS, TEXTS, st.sampled_from(["word", "whitespace", "character"]), st.booleans())
def test_tokenising_in_bulk_equals_tokenising_one_text(first, second, kind, lowercase):
    tokenizer = Tokenizer(TokenizerConfig(type=kind, lowercase=lowercase))
    bulk = spelt(tokenizer(first)) + spelt(tokenizer(pa.array(["cut off", *second], pa.large_string())[1:]))
    assert bulk == [tokenizer.split(text) for text in first + second]


def test_only_unk_is_special():
    tokens = Tokenizer(TokenizerConfig(type="whitespace"))(["<pad> <s> </s> <unk>"])
    ids = Vocabulary(list(frequent_words(lambda: [tokens]))).encode(tokens).ids
    assert Counter(ids.tolist())[UNKNOWN] == 1
    assert len(set(ids)) == 4
    assert LINE_END not in ids


def test_the_vocabulary_is_cut_by_count_and_size():
    tokens = Tokenizer(TokenizerConfig())(["c b b a a a d"])
    assert list(frequent_words(lambda: [tokens])) == ["a", "b", "c", "d"]
    assert list(frequent_words(lambda: [tokens], min_count=2)) == ["a", "b"]
    assert list(frequent_words(lambda: [tokens], max_size=1)) == ["a"]


def test_bpe_spells_any_text_and_reads_it_back(stories):
    tokenizer = learn_bpe(TokenizerConfig(type="bpe", max_size=300), stories)
    assert len(tokenizer.split("the cat")) == 2
    assert set(tokenizer.split("žluťoučký 猫")) <= set(tokenizer.pieces)
    assert tokenizer.join(tokenizer.split("the žluťoučký 猫")) == "the žluťoučký 猫"


def test_joined_words_read_as_prose():
    tokenizer = Tokenizer(TokenizerConfig(lowercase=False))
    for text in ("Well, it's (almost) done.", "你好，世界。"):
        assert tokenizer.join(tokenizer.split(text)) == text


@pytest.mark.parametrize(
    "text", ["a" + "🇫🇷" * 200 + "🇫b", "\u0600" + "🇫" * 131, "e" + "\u0301\u0323\u0344\u0f73\u093f" * 60 + "\u0327x"]
)
def test_a_long_run_of_flags_or_marks_is_cut_as_if_it_were_read_whole(text):
    expected = regex.findall(r"\X", unicodedata.normalize("NFC", text))
    assert Tokenizer(TokenizerConfig(type="character")).split(text) == expected


def test_a_tokenizer_that_adds_its_own_space_is_not_given_another():
    pieces = tokenizers.Tokenizer(tokenizers.models.BPE({"▁": 0, "t": 1, "h": 2, "e": 3, "▁t": 4}, [("▁", "t")]))
    steps = tokenizers.normalizers
    pieces.normalizer = steps.Sequence([steps.Prepend("▁"), steps.Replace(" ", "▁")])
    assert Tokenizer(TokenizerConfig(type="pretrained"), pieces.to_str()).split("t te") == ["▁t", "▁t", "e"]
