"""The `data` section: where the rows are, how to read them and how to split them."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from textnn.config.label_names import label_names
from textnn.config.section import Count, Flag, Many, Section, Seed, Share

SplitName = Literal["train", "valid", "test"]
Column = str | Annotated[int, Field(ge=0)]


class SplitConfig(Section):
    valid: Share = 0.1
    """Share of `data.train` held out for validation, unless `data.valid` is given."""
    test: Share = 0.0
    """Share of `data.train` held out for testing, unless `data.test` is given."""
    seed: Seed = 0
    """Chooses the held-out rows. The top-level seed does not change them."""
    group: Column | None = None
    """A column, such as a thread or an author, whose rows stay on one side."""
    column: Column | None = None
    """A column that names each row's split: train, valid or test."""
    time: Column | None = None
    """A column of dates or numbers. The latest rows are held out, test rows last."""
    folds: Annotated[int, Field(ge=2)] | None = None
    """Cut the rows into this many folds, and validate on one of them in place of the `valid` share."""
    fold: Annotated[int, Field(ge=0)] = 0
    """Which fold to validate on, from 0."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.valid + self.test >= 1:
            raise ValueError("valid and test leave no rows to train on. Make their sum less than 1.")
        if self.time is not None:
            self.refuse("column", "folds", because="beside time")
        if self.fold >= (self.folds or 1):
            raise ValueError(f"fold {self.fold} does not exist. Set folds to more than {self.fold}.")
        return self


class DataConfig(Section):
    train: Many[str] = ()
    """Training rows: a file, folder, glob, `hf:NAME`, `demo:docstrings` or `demo:pydoc`, or a list."""
    valid: Many[str] = ()
    """Validation rows. Without them, some training rows are held out."""
    test: Many[str] = ()
    """Test rows, scored once after training."""
    unlabelled: Many[str] = ()
    """Texts with no labels, for a teacher to label."""
    text: Many[Column] = ()
    """The text column, by name or by position from 0. Several are joined. Found if not given."""
    pair: Many[Column] = ()
    """Two text columns that are compared, in place of `text`."""
    pair_vectors: str | None = None
    """Pretrained word vectors, by which a pair is compared too. `--pretrained` sets it."""
    fields: Many[Column] = ()
    """Columns of categories or numbers, which the model reads beside the text."""
    categories: Many[Column] = ()
    """Those of the fields that are categories, though their values look like numbers."""
    label: Many[Column] = ()
    """The label column. Several give a head each. Found if not given."""
    label_type: Literal["auto", "single", "multi", "number"] = "auto"
    """Whether a row has one label, any number of them, or a real value. Under `auto`, whole numbers are classes."""
    nested: Literal["auto"] | Flag = "auto"
    """Whether the label columns are the levels of one tree, the broadest first. `auto` looks at the rows."""
    label_map: dict[str, str | None] = Field(default={})
    """Labels to rename or merge, or with null to leave out. The run keeps it for later files."""
    label_names: dict[str, str] = Field(default={})
    """Each label's name and its description, for an encoder to learn from with few labelled rows or none."""
    weight: Column | None = None
    """A column of numbers from 0 up, which say how much each training row counts; "" reads none."""
    tags: Column | None = None
    """A column of tags, one for each word and separated by spaces, such as parts of speech."""
    format: Literal["csv", "tsv", "json", "jsonl", "parquet", "xlsx", "fasttext", "text"] | None = None
    """The file's format. Found if not given."""
    encoding: str | None = None
    """The file's encoding, such as utf-8 or cp1252. Found if not given."""
    separator: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    """The character between the cells of a row. Found if not given."""
    header: Flag | None = None
    """Whether the table has a row of column names. Found if not given."""
    label_separator: str | None = None
    """What separates several labels in one cell; "" never splits. Found if not given."""
    decimal_mark: Literal[".", ","] | None = None
    """Of labels that are numbers. The other mark then stands between thousands. Found if not given."""
    tidy: Flag = True
    """Whether to [tidy an export](data.md#tidying), and to ask about columns that may not be what they seem."""
    on_error: Literal["stop", "skip"] = "stop"
    """What to do with a malformed row."""
    max_text_chars: Annotated[int, Field(ge=1, le=2**40)] = 10_000_000
    """The longest text that is read."""
    max_labels: Count = 50_000
    """The most distinct labels in one column."""
    cache: Literal["auto"] | Flag = "auto"
    """Encode the rows into a cache on disk, and not in memory. `auto` does so above 64 MB."""
    split: SplitConfig = SplitConfig()
    """How rows are held out of `data.train`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.pair and len(self.pair) != 2:
            raise ValueError("pair must name two columns, as in data.pair=[question1,question2].")
        if self.pair and (self.text or self.tags is not None):
            raise ValueError("pair names the texts, and can't go with text or tags. Remove one.")
        if self.label_names:
            self.refuse("pair", "tags", because="beside label_names")
            if self.label[1:] or self.label_type not in ("auto", "single"):
                raise ValueError("label_names is for one label a row. Remove label_type, and name one label column.")
        if not set(self.categories) <= set(self.fields):
            raise ValueError("categories names a column that is not among the fields. Add it to data.fields.")
        return self

    @field_validator("label_names", mode="before")
    @classmethod
    def _describe_labels(cls, labels: Any) -> Any:
        return label_names(labels) if labels and not isinstance(labels, str) else labels

    @field_validator("label_map", mode="before")
    @classmethod
    def _spell_labels(cls, labels: Any) -> Any:
        """YAML reads a label such as 1 or true as a number or a flag."""

        def spelt(label: Any) -> Any:
            return str(label).lower() if isinstance(label, int | float) else label

        return {spelt(old): spelt(new) for old, new in labels.items()} if isinstance(labels, dict) else labels

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode("utf-8" if name is None else name)
        except (LookupError, ValueError):
            raise ValueError(f"{name!r} is not an encoding. Try utf-8, utf-16 or cp1252.") from None
        return name

    @field_validator("separator")
    @classmethod
    def _check_separator(cls, character: str | None) -> str | None:
        if character in ('"', "\r", "\n"):
            raise ValueError(f"{character!r} can't separate cells. Use a comma, a tab or the like.")
        return character
