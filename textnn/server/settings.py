"""What `textnn serve` was asked for."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    """Each worker process gets a copy, and builds its whole server from it."""

    run: Path
    host: str = "127.0.0.1"
    port: int = 8000
    workers: int = 1
    allowed_hosts: tuple[str, ...] = ()
    threshold: float | None = None
    reject: float | None = None
    fallback: Path | None = None
    code: tuple[Path, ...] = ()
    """The files of `--code`, which each worker has to run again."""

    @property
    def folders(self) -> list[Path]:
        """The run folders that the answers depend on. A change in any of them loads the model again."""
        return [self.run, *filter(None, [self.fallback])]
