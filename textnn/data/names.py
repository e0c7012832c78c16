"""The names that people give to columns and to splits."""

import re

from textnn.data.rows import SplitName

TEXT = frozenset(
    "text texts sentence sentences review reviews content body message messages tweet tweets comment "
    "comments utterance document description feedback phrase query sms texte texto".split()
)
LABEL = frozenset(
    "label labels class classes category categories sentiment target intent topic polarity emotion".split()
)
# These mark a header, but say too little about a column to choose it.
_OTHER = frozenset("id idx index title subject headline question answer rating stars score split".split())
USUAL = TEXT | LABEL | _OTHER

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
