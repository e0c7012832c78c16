"""The plain form of each letter, for `tokenizer.normalize` and for telling near-copies of a text.

It is NFKC for letters and digits alone. NFKC itself would also turn `™` into letters that join the word before them,
and split letters of Thai, Lao and Korean.
"""

import re
import unicodedata


def _characters(*ranges: tuple[int, int]) -> frozenset[str]:
    return frozenset(chr(point) for first, last in ranges for point in range(first, last + 1))


# Soft hyphens, spaces of no width, marks of direction and variation selectors. Joiners are part of a spelling.
INVISIBLE = _characters(
    (0x00AD, 0x00AD),
    (0x061C, 0x061C),
    (0x200B, 0x200B),
    (0x200E, 0x200F),
    (0x202A, 0x202E),
    (0x2060, 0x2069),
    (0xFE00, 0xFE0F),
    (0xFEFF, 0xFEFF),
)
_ARABIC_MARKS = _characters((0x0610, 0x061A), (0x0640, 0x0640), (0x064B, 0x0652), (0x0656, 0x065F), (0x0670, 0x0670))
_HEBREW_POINTS = _characters((0x0591, 0x05BD), (0x05BF, 0x05BF), (0x05C1, 0x05C2), (0x05C4, 0x05C5), (0x05C7, 0x05C7))
_DROPPED = INVISIBLE | _ARABIC_MARKS | _HEBREW_POINTS
_KEPT = _characters((0x0E00, 0x0EFF), (0x3131, 0x318E), (0xFFA0, 0xFFDC))  # Thai, Lao, and Korean's lone letters
_NOT_BY_NFKC = f"[İı\u0307{''.join(sorted(_DROPPED))}]"
_FORMS_OF_SYMBOLS = ("<wide>", "<narrow>", "<font>", "<circle>", "<small>")


def plain_form(character: str, lowercase: bool) -> str:
    """It is empty for a character that is dropped, and longer for a ligature."""
    is_form = character.isalpha() or unicodedata.decomposition(character).startswith(_FORMS_OF_SYMBOLS)
    plain = unicodedata.normalize("NFKC", character) if is_form and character not in _KEPT else character
    plain = "".join(letter for letter in plain if letter not in _DROPPED)
    if not character.isspace():
        plain = plain.lstrip()  # a vowel mark that stands alone is written on a space
        if " " in plain:  # a sign for a whole phrase
            plain = character
    if lowercase:  # Turkish has I for ı and İ for i, so in any language all four are one letter
        plain = plain.replace("İ", "i").replace("ı", "i").casefold()
    return plain


class _PlainForms(dict[int, str]):
    """A table for `str.translate`, filled as characters are met."""

    def __init__(self, lowercase: bool) -> None:
        self._lowercase = lowercase

    def __missing__(self, point: int) -> str:
        self[point] = plain_form(chr(point), self._lowercase)
        return self[point]


_PLAIN_FORMS = {lowercase: _PlainForms(lowercase) for lowercase in (False, True)}


def normalized(text: str, lowercase: bool) -> str:
    """Each character in its plain form. The result may still need composing."""
    if unicodedata.is_normalized("NFKC", text) and not re.search(_NOT_BY_NFKC, text):  # several times as fast
        return text.casefold() if lowercase else text
    plain = text.translate(_PLAIN_FORMS[lowercase])
    return plain.replace("i\u0307", "i") if lowercase else plain  # which is what `str.lower` makes of İ
