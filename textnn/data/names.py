"""The names that people give to columns and to splits."""

import re
from collections.abc import Collection
from itertools import chain, count
from typing import Any

from textnn.data.rows import SplitName
from textnn.runtime.errors import TextnnError
from textnn.runtime.progress import listing

REVIEW_COLUMNS = ("suggested", "disputed", "probability", "label_probability", "head", "source", "row")
"""Those that `review --output` adds."""


def _names(spaced: str) -> frozenset[str]:
    return frozenset(spaced.split())


TEXT = _names(
    "text texts sentence sentences review reviews content body message messages tweet tweets comment "
    "comments utterance document description feedback phrase query sms texte texto"
)
LABEL = _names("label labels class classes category categories sentiment target intent topic polarity emotion")
# The rest mark a header, but say too little about a column to choose it.
USUAL = TEXT | LABEL | _names("id idx index title subject headline question answer rating stars score split")
MEASURES = _names("score rating stars value y")
IDS = _names("id ids idx index uuid guid date time timestamp at url link")
ROW_IDS = _names("id uuid guid key number ref reference")
REPLIES = _names("reply replies response responses answer answers resolution")
VERDICTS = _names("accept reject ignore")
SUBJECTS = _names("subject title headline heading summary")
BODIES = _names("body text description content message review abstract article details")
PAIRS = [{"premise", "hypothesis"}, {"query", "passage"}, {"query", "document"}, {"claim", "evidence"}]
"""The names of two texts that are meant to be compared."""
SIDES = [{"1", "2"}, {"a", "b"}, {"left", "right"}, {"l", "r"}, {"first", "second"}, {"", "2"}, {"", "pair"}]
"""What tells apart the names of two such texts, as in `sentence1` and `sentence2`."""
ANNOTATIONS = _names("annotation annotations completions responses result results")
_FILLERS = _names("data set split rows examples samples")

SPLITS: dict[str, SplitName] = {
    **dict.fromkeys(["train", "training", "trn"], "train"),
    **dict.fromkeys(["valid", "validation", "validate", "val", "dev", "development"], "valid"),
    **dict.fromkeys(["test", "testing", "tst"], "test"),
}


def plain(name: str) -> str:
    """A name without the differences that don't count: case and outer spaces."""
    return name.strip().casefold()


def words(name: str) -> list[str]:
    """The words of `reviewText`, `review_text` or `Review text`. A name with none gives one empty word."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()) or [""]


def split_named(name: str) -> SplitName | None:
    """Of `train`, `train_data` or `TrainingSet`."""
    return SPLITS.get(" ".join(word for word in words(name) if word not in _FILLERS))


def split_key(source: str, keys: Collection[Any], split: SplitName) -> Any:
    """The key that names a split. Training takes a lone one, whatever it is called."""
    matches = [key for key in keys if split_named(str(key)) == split]
    if not matches and (split != "train" or len(keys) != 1):
        how = "as hf:NAME:SUBSET:SPLIT" if source.startswith("hf:") else "by its own file, folder or key"
        raise TextnnError(f"{source} has no {split} split, only {listing(keys)}. Name one {how}.")
    return next(iter(matches or keys))


def added_by_review(titles: Collection[str]) -> set[str]:
    """Those of a file's columns that an earlier review wrote."""
    return {review_prefix(titles) + name for name in REVIEW_COLUMNS}.intersection(titles)


def review_prefix(titles: Collection[str]) -> str:
    """For the added columns, so that none has a name of the user's. Those of an earlier review are replaced."""
    taken = set(map(plain, titles))
    prefixes = chain(["", "review_"], (f"review_{number}_" for number in count(2)))
    return next(
        prefix
        for prefix in prefixes
        if {prefix + name for name in REVIEW_COLUMNS[:4]} <= taken
        or taken.isdisjoint(prefix + name for name in REVIEW_COLUMNS)
    )
