"""A Kneser-Ney model as an ARPA file, which KenLM and SRILM load."""

import math
from pathlib import Path

import numpy as np

from textnn.convert.vectors import without_spaces
from textnn.models.language.kneser_ney import KneserNey
from textnn.runtime.errors import TextnnError
from textnn.runtime.run import Run

_BLOCK = 1 << 16


def write_arpa(run: Run, path: Path) -> None:
    if run.kinds != "kneser_ney":
        raise TextnnError(f"ARPA holds one kneser_ney model, and this run is {run.kinds}. Train model.type=kneser_ney.")
    (part,) = run.parts
    model = run.require_backend("ARPA").module(part)
    # ARPA reserves <s> and </s>, which in our texts are ordinary words.
    own = ["<U+003C>" + w[1:] if w in ("<s>", "</s>") else without_spaces(w) for w in part.featurizer.vocabulary.words]
    words = np.array(["<unk>", "</s>", *own, "<s>"], object)
    orders = range(1, model.order + 1)
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write("\\data\\\n" + "".join(f"ngram {n}={len(model.arrays[f'{n}.log_probs'])}\n" for n in orders))
        for n in orders:
            file.write(f"\n\\{n}-grams:\n")
            for first in range(0, len(model.arrays[f"{n}.log_probs"]), _BLOCK):
                file.writelines(_lines(model, n, slice(first, first + _BLOCK), words))
        file.write("\n\\end\\\n")


def _lines(model: KneserNey, n: int, block: slice, words: np.ndarray) -> list[str]:
    log_probs = model.arrays[f"{n}.log_probs"][block] / math.log(10)
    places = np.arange(block.start, block.start + len(log_probs))
    columns = []
    for order in range(n, 1, -1):
        places, last = np.divmod(model.arrays[f"{order}.keys"][places], model.base)
        columns.append(words[last])
    ngrams = map(" ".join, zip(words[places], *reversed(columns), strict=True))
    if n == model.order:
        return [f"{p:.7g}\t{ngram}\n" for p, ngram in zip(log_probs.tolist(), ngrams, strict=True)]
    backoffs = (model.arrays[f"{n}.backoffs"][block] / math.log(10)).tolist()
    return [f"{p:.7g}\t{ngram}\t{b:.7g}\n" for p, ngram, b in zip(log_probs.tolist(), ngrams, backoffs, strict=True)]
