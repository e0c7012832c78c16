"""The errors that reach a user as one line, with no traceback."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


class TextnnError(Exception):
    """A mistake in the arguments, config or data. The message says where, what was found and what to do."""


class MachineError(TextnnError):
    """A disk or a network failed, or memory ran out, through no mistake of the user's."""


class RankLost(MachineError):
    """One of the processes that train together has gone."""


@contextmanager
def enough_memory() -> Iterator[None]:
    """Torch says in a `RuntimeError` that memory ran out, whatever the device."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        signs = ("out of memory", "can't allocate memory", "not enough memory", "bad_alloc", "calculation overflow")
        if isinstance(error, RuntimeError) and not any(sign in str(error) for sign in signs):
            raise
        raise MachineError(
            "out of memory. Lower train.batch_size or tokenizer.max_tokens, or use a smaller model."
        ) from None


def missing_extra(what: str, extra: str) -> TextnnError:
    return TextnnError(f'{what} needs the {extra} extra. In a clone of textnn, run: pip install ".[{extra}]"')


class Interrupted(KeyboardInterrupt):
    """Training stopped for a signal, after saving a checkpoint."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.status = 130 if signal_number == signal.SIGINT else 1
        """What the command exits with."""
