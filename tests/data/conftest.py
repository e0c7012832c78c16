from pathlib import Path

import pytest

from textnn.config.data import DataConfig
from textnn.data.reader import Reader
from textnn.runtime.errors import TextnnError


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file in a fresh working folder, and returns its name."""
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write


@pytest.fixture(scope="session")
def read():
    """A source's rows: each is its text and then its labels, joined by "+", or only its text."""

    def read(source, purpose="detect", inherited=None, which="train", **keys):
        sources = source if isinstance(source, list) else [source]
        return [
            (text, *("+".join(names or ()) for names in labels)) if labels else text
            for rows in Reader(sources, DataConfig(**keys), purpose, inherited, which)
            for text, *labels in zip(rows.text.to_pylist(), *(c.to_pylist() for c in rows.labels), strict=True)
        ]

    return read


@pytest.fixture(scope="session")
def refusal(read):
    """The message with which a source is refused."""

    def refusal(*args, **keys):
        with pytest.raises(TextnnError) as caught:
            read(*args, **keys)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return refusal
