"""The errors that reach a user as one line, with no traceback."""

import signal


class TextnnError(Exception):
    """A mistake in the arguments, config or data. The message says where, what was found and what to do."""


class MachineError(TextnnError):
    """A disk or a network failed, through no mistake of the user's."""


class RankLost(MachineError):
    """One of the processes that train together has gone."""


def missing_extra(what: str, extra: str) -> TextnnError:
    return TextnnError(f'{what} needs the {extra} extra. In a clone of textnn, run: pip install ".[{extra}]"')


class Interrupted(KeyboardInterrupt):
    """Training stopped for a signal, after saving a checkpoint."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.status = 130 if signal_number == signal.SIGINT else 1
        """What the command exits with."""
