from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

from textnn.config.layers import WordNgrams
from textnn.config.tokenizer import TokenizerConfig
from textnn.corpus.counting import frequent_ngrams, importance
from textnn.runtime import features, ngrams
from textnn.runtime.features import Bag
from textnn.runtime.ngrams import NgramIndex, NgramKind
from textnn.runtime.ragged import Ragged
from textnn.runtime.tokenizer import Tokenizer

tokenize = Tokenizer(TokenizerConfig(type="whitespace"))


def plain_ngrams(symbols, kind):
    marked = ["^", *symbols, "$"]
    found = [tuple(marked[i : i + n]) for n in kind.sizes for i in range(len(marked) - n + 1)]
    found += [(a, d, b) for d in kind.skips for a, b in zip(marked, marked[d:], strict=False)]
    return Counter(ngram for ngram in found if ngram not in (("^",), ("$",)))


@given(
    st.lists(st.text("ab語 ", max_size=14), min_size=1, max_size=6),
    st.sampled_from([NgramKind(True, (1, 2, 3), (2, 3)), NgramKind(True, (2,)), NgramKind(False, (1, 3, 4))]),
    st.integers(1, 2),
)
def test_hashed_counts_equal_counted_tuples(texts, kind, min_count):
    rows = [[text.split()] if kind.of_words else text.split() for text in texts]
    plain = [sum((plain_ngrams(symbols, kind) for symbols in row), Counter()) for row in rows]
    kept = [ngram for ngram, count in sum(plain, Counter()).items() if count >= min_count]
    index = frequent_ngrams(kind, [tokenize(texts)], min_count, None)
    columns = index.counts(tokenize(texts)).matrix(len(index)).toarray().T.tolist()
    assert sorted(columns) == sorted([row[ngram] for row in plain] for ngram in kept)


@pytest.mark.parametrize("of_words", [True, False])
def test_counting_in_blocks_changes_nothing(topics, monkeypatch, of_words):
    tokens = tokenize([text for text, _ in topics])
    index = frequent_ngrams(NgramKind(of_words, (1, 3)), [tokens], 2, None)
    whole = index.counts(tokens).matrix(len(index))
    monkeypatch.setattr(ngrams, "_BLOCK", 20)
    np.testing.assert_equal(frequent_ngrams(index.kind, [tokens], 2, None).keys, index.keys)
    assert (index.counts(tokens).matrix(len(index)) != whole).nnz == 0


def test_the_commonest_ngrams_are_kept_and_others_find_nothing():
    index = frequent_ngrams(NgramKind(True, (1,)), [tokenize(["a a a b b c"])], 1, 2)
    assert index.counts(tokenize(["a", "b", "c", "new", ""])).lengths.tolist() == [1, 1, 0, 0, 0]


def test_hashes_never_change_since_runs_store_them():
    kinds = NgramKind(True, (2,)), NgramKind(False, (3,))
    keys = [frequent_ngrams(kind, [tokenize(["hi"])], 1, None).keys.tolist() for kind in kinds]
    assert keys == [[3337603687233120885, 6660252911412827005], [7405109660486996162, 9877090984081343490]]


def weighed(config, texts, labels):
    index = frequent_ngrams(NgramKind.of(config), [tokenize(texts)], 1, None)
    counts = index.counts(tokenize(texts))
    bag = Bag.of(config, index, importance(config, len(index), [(counts, Ragged.of([[label] for label in labels]))]))
    return bag, bag.weigh(counts).matrix(len(index)).toarray()


def test_tfidf_is_scikit_learns(topics):
    texts = ["", *(text for text, _ in topics), ""]
    _, ours = weighed(WordNgrams(sizes=1, weighting="tfidf"), texts, [0] * len(texts))
    theirs = TfidfVectorizer(sublinear_tf=True, analyzer=str.split).fit_transform(texts).toarray()
    np.testing.assert_allclose(ours @ ours.T, theirs @ theirs.T, atol=1e-6)


def test_the_label_ratio_favours_telling_ngrams():
    config = WordNgrams(sizes=1, weighting="tfidf", idf_power=0, label_ratio=True)
    bag, _ = weighed(config, ["the good", "the bad"], [0, 1])
    assert sorted(bag.importance) == pytest.approx([0.25, 0.25 + np.log(2), 0.25 + np.log(2)])


@pytest.mark.parametrize("weighting", ["tfidf", "mean"])
def test_weighing_in_blocks_changes_no_bit(monkeypatch, weighting):
    kind, tokens = NgramKind(True, (1, 2)), tokenize(["a b a", "", "c a b c d e f a", "b", ""])
    index = NgramIndex(kind, kind.tally(tokens)[0])
    importance = np.linspace(1, 2, len(index), dtype=np.float32) if weighting == "tfidf" else None
    bag, counts = Bag(index, weighting, 0.7, importance), index.counts(tokens)
    whole = bag.weigh(counts).weights
    monkeypatch.setattr(features, "_WEIGHED", 8)
    assert bag.weigh(counts).weights.tolist() == whole.tolist()
