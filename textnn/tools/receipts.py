"""What each file in a folder of shards was made from, so that every input has one output of its own."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from textnn.data.atomic import write_text
from textnn.runtime.errors import TextnnError

_FOLDER = ".textnn"


@dataclass(frozen=True)
class Receipt:
    output: Path
    input: Path

    def read(self) -> dict[str, Any]:
        """A receipt holds only while its output is there."""
        with suppress(OSError, ValueError, TypeError):
            return dict(json.loads(self._path.read_bytes())) if self.output.exists() else {}
        return {}

    def write(self, **facts: object) -> None:
        write_text(self._path, json.dumps({"input": self.names, **facts}))

    @cached_property
    def names(self) -> list[str]:
        """The input's whole path, and its path from the output, so that the output may move alone or with it."""
        path = self.input.parent.resolve() / self.input.name
        with suppress(ValueError):  # another drive
            return [str(path), os.path.relpath(path, self.output.parent.resolve())]
        return [str(path)]

    def recorded_names(self) -> list[str]:
        return self.read().get("input", [])

    def refuse_other_input(self) -> None:
        if (recorded := self.recorded_names()) and set(recorded).isdisjoint(self.names):
            raise TextnnError(
                f"{self.output} holds the rows of {recorded[0]}, and {self.input} would replace them. Give each input "
                "a folder of its own, or name the folder above both as --input. To replace the file, delete it."
            )

    @property
    def _path(self) -> Path:
        return self.output.parent / _FOLDER / f"{self.output.name}.done"


def refuse_second_outputs(folder: Path, receipts: Sequence[Receipt]) -> None:
    """Before anything is written: no output has another input, and no input has another output, or is one."""
    inputs = {receipt.names[0] for receipt in receipts}
    for receipt in receipts:
        receipt.refuse_other_input()
        if not inputs.isdisjoint(Receipt(receipt.input, receipt.input).recorded_names()):
            raise TextnnError(f"{receipt.input} is the output of another of the inputs. Choose a narrower --input.")
        parts = Path(os.path.abspath(receipt.input)).parts[1:]  # noqa: PTH100 (a link keeps its own name)
        for start in range(len(parts)):
            other = Receipt(folder.joinpath(*parts[start:]), receipt.input)
            if other.output != receipt.output and any(name in other.names for name in other.recorded_names()):
                raise TextnnError(
                    f"the rows of {receipt.input} are in {other.output} already, and would be in {receipt.output} too. "
                    "Delete that file, or choose another folder."
                )
