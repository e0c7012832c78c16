"""The errors that reach a user as one line, with no traceback."""


class TextnnError(Exception):
    """A mistake in the arguments, config or data. The message says where, what was found and what to do."""


class StorageError(TextnnError):
    """The machine could not store a result, through no mistake of the user's."""


class Interrupted(KeyboardInterrupt):
    """Training stopped for a signal, after saving a checkpoint."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number
