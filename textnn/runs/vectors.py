import torch

from textnn.errors import TextnnError
from textnn.models.table import Table
from textnn.runs.run import Run
from textnn.text.vectors import Vectors
from textnn.text.vocabulary import RESERVED


@torch.no_grad()
def word_vectors(run: Run, name: str) -> Vectors:
    """Those of the run's first model that has any, with their subwords added in."""
    for part, fitted in zip(run.config.parts, run.parts, strict=True):
        table = getattr(fitted.model, "words", None)
        featurizer = fitted.featurizer
        if isinstance(table, Table) and part.model.type != "linear":
            words = featurizer.vocabulary.words
            rows = table.weight[RESERVED:] if featurizer.subwords is None else table.sums(featurizer.spell(words), None)
            return Vectors(words, rows.cpu().numpy())
    raise TextnnError(f"{name} has no word vectors. Use a run of a network that reads words, such as cnn or ngram_lm.")
