"""The `tokenizer` section: how a text is cut into tokens, and which tokens make the vocabulary."""

from typing import Literal

from textnn.config.section import Count, Flag, Section


class TokenizerConfig(Section):
    type: Literal["word", "whitespace", "character", "bpe", "pretrained"] = "word"
    """`word` splits off punctuation; `bpe` learns `max_size` pieces (4,000); `pretrained` comes with the vectors."""
    lowercase: Flag = True
    """Fold letter case."""
    normalize: Literal["auto"] | Flag = "auto"
    """Read ligatures, full-width letters and the like as plain ones. `auto` does so in a classifier's own tokenizer."""
    min_count: Count = 1
    """Tokens seen fewer times in training become the unknown word."""
    max_size: Count | None = None
    """Keep only this many of the most frequent tokens, and of a field's values and a pair's words."""
    max_tokens: Count | None = None
    """A classifier reads only this many tokens of each text."""
