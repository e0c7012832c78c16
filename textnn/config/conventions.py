"""The choices that shape a model and are in no config. A run goes on under those that it began with."""

from dataclasses import dataclass

from textnn.runtime.files import FINGERPRINT_VERSION


@dataclass(frozen=True)
class Conventions:
    fingerprint_version: int = FINGERPRINT_VERSION
    """Of the fingerprints that decide the split."""
    drops_weightless_rows: bool = True
    drops_private_words: bool = True
    """Whether a learned tokenizer or dictionary leaves out what only one text has."""
    minds_ancestors: bool = True
    """Whether the columns of a teacher or a parent are looked for, and the rows that it saw kept from validation."""
    tidies: bool = True
    """Whether `data.tidy` has its effect."""


CURRENT = Conventions()
