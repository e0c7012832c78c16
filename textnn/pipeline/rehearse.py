"""Rehearsal (Robins 1995): made-up texts with a parent's own answers, so that a few new rows don't undo it.

Without them, the quickest way to fit ten high ratings is to raise the bias and the commonest words.
"""

from dataclasses import replace

import numpy as np

from textnn.corpus.examples import Examples, made_up
from textnn.objectives import objective_of
from textnn.pipeline.teach import labelled_by
from textnn.runtime.inputs import joined
from textnn.runtime.ragged import Array
from textnn.runtime.run import Run
from textnn.runtime.tokenizer import Tokenizer, TokenizerSettings
from textnn.runtime.vocabulary import UNKNOWN
from textnn.trainer.context import Context

_MOST_TEXTS, _TEXTS_A_ROW = 1200, 4
"""Each new row takes the place of some of the texts, so from 300 rows there are none."""
_MOST_WORDS = 100  # of a text


def rehearse(context: Context) -> Context:
    """The texts are the new rows' words that the parent knows, in a new order. Other words are free to be learned."""
    parent, count = context.parent, _MOST_TEXTS - _TEXTS_A_ROW * len(context.train)
    is_needed = any(objective_of(head).needs_rehearsal for head in context.heads)
    if parent is None or count <= 0 or not is_needed or not context.conventions.minds_ancestors:
        return context
    count, random = min(count, len(parent.trained_on)), np.random.default_rng(context.config.seed)
    tokens = Tokenizer(TokenizerSettings(lowercase=False))(context.train.texts_at(range(len(context.train))))
    texts = tokens.texts.keep(_knows(parent, tokens.lexicon)[tokens.texts.ids] & (not context.columns.tags))
    words = np.array(tokens.lexicon, object)[texts.ids]
    inputs = dict(context.train.inputs_at(random.integers(len(context.train), size=count)))
    roles = [role for role in inputs if role.startswith("text.")] or ["text"]
    for role in roles:
        lengths = random.integers(random.choice(texts.lengths, count).clip(max=_MOST_WORDS) // len(roles) + 1)
        inputs[role] = [" ".join(random.choice(words, length)) if length else "" for length in lengths]
    inputs["text"] = list(map(joined, zip(*(inputs[role] for role in roles), strict=True)))
    rows = made_up(inputs | ({"tags": inputs["text"]} if context.columns.tags else {}))
    # The parts learn on the scale from before the temperature.
    uncalibrated = replace(parent, heads=[head.uncalibrated() for head in parent.heads])
    return replace(context, train=Examples.join([context.train, labelled_by(uncalibrated, rows, context)]))


def _knows(run: Run, words: list[str]) -> Array:
    """Whether some part has a weight for each word. A run that reads no whole words knows them all."""
    found = []
    for featurizer in (part.featurizer for part in run.active_parts):
        tokens = featurizer.tokenizer(words)
        if featurizer.vocabulary.words:
            ids = featurizer.vocabulary.encode(tokens)
            found.append(ids.keep(ids.ids == UNKNOWN).lengths == 0)
        whole_words = [bag.index for bag in featurizer.bags if getattr(bag.index.kind, "of_words", False)]
        found += [index.counts(tokens).lengths > 0 for index in whole_words]
    return np.any(found, axis=0) if found else np.ones(len(words), bool)
