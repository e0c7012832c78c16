"""The files of a run's model. A command can ask after them without importing NumPy."""

from pathlib import Path

from .errors import TextnnError

MANIFEST, WEIGHTS = "model.json", "model.safetensors"
VOCABULARY, FEATURES = "vocabulary.json", "features.safetensors"

MOST_FINGERPRINTS = 1 << 21
EXACT, FINGERPRINT_VERSION = 1, 2
"""The versions of a text's fingerprint: of its bytes, and of what it shares with its near-copies."""


def inside(folder: Path, name: str) -> Path:
    """A file of a run. A run from a stranger must not lead anywhere else."""
    path = folder / name
    if not path.resolve().is_relative_to(folder.resolve()):
        raise TextnnError(f"{path} is a link that leads outside the run. Put a real copy in its place.")
    return path
