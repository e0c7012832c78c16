"""A model and a copy of the runtime, as one wheel."""

import keyword
import re
import sys
import sysconfig
import zipfile
from base64 import urlsafe_b64encode
from dataclasses import replace
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

import textnn
from textnn import runtime
from textnn.runtime.classifier import Classifier
from textnn.runtime.errors import TextnnError
from textnn.runtime.files import MANIFEST
from textnn.runtime.language_model import LanguageModel
from textnn.runtime.manifest import run_files
from textnn.runtime.run import Run

_REQUIRES = {
    "numpy": ">=2",
    "regex": ">=2025.11.3",  # an older one cuts Khmer and Myanmar into other tokens
    "safetensors": ">=0.6",
    "tokenizers": ">=0.22,<1",
    "xxhash": ">=3.4",
}
_INIT = '''"""A model that textnn trained. `load()` gives it."""

from pathlib import Path

from .runtime.{module} import {kind}
from .runtime.errors import TextnnError
from .runtime.manifest import read_run

__all__ = ["TextnnError", "load"]


def load() -> {kind}:
    return {kind}(read_run(Path(__file__).with_name("model")))
'''


def write_wheel(run: Run, name: str, folder: Path) -> str:
    """Write the wheel of the package `name` into the folder, and say in words what it is."""
    package = _package_name(name)
    run = replace(run, backend=None, trained_on=run.trained_on[:0], taught_on=run.taught_on[:0])
    kind = _standalone_class(run)
    files = {f"{package}/model/{name}": data for name, data in run_files(run, textnn.__version__).items()}
    files[f"{package}/__init__.py"] = _INIT.format(module=kind.__module__.split(".")[-1], kind=kind.__name__).encode()
    files[f"{package}/py.typed"] = b""
    files |= {f"{package}/runtime/{name}": data for name, data in runtime_files().items()}

    version = _version(run, files[f"{package}/model/{MANIFEST}"])
    stem = f"{package}-{version}"
    is_pure = not any(name.endswith((".so", ".pyd")) for name in files)
    tag = "py3-none-any" if is_pure else _platform_tag()
    has_pieces = any(getattr(own, "definition", None) for own in (*run.tokenizers, *run.parts[0].featurizer.roles))
    metadata = [
        *("Metadata-Version: 2.1", f"Name: {package}", f"Version: {version}", "Requires-Python: >=3.11"),
        f"Summary: A {run.kinds} model, with the runtime of textnn {textnn.__version__}",
        *(f"Requires-Dist: {name}{bound}" for name, bound in _REQUIRES.items() if name != "tokenizers" or has_pieces),
    ]
    about = ["Wheel-Version: 1.0", "Generator: textnn", f"Root-Is-Purelib: {str(is_pure).lower()}", f"Tag: {tag}"]
    files |= {f"{stem}.dist-info/METADATA": _text(metadata), f"{stem}.dist-info/WHEEL": _text(about)}
    record = [f"{name},sha256={_digest(data)},{len(data)}" for name, data in files.items()]
    files[f"{stem}.dist-info/RECORD"] = _text([*record, f"{stem}.dist-info/RECORD,,"])
    with zipfile.ZipFile(folder / f"{stem}-{tag}.whl", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as wheel:
        for name, data in files.items():
            wheel.writestr(name, data)
    where = "any platform" if is_pure else f"this platform and version of Python only ({tag})"
    return f"{stem}-{tag}.whl, for {where}. Install it with pip; then `import {package}; {package}.load()`"


def runtime_files() -> dict[str, bytes]:
    """For an export, which then needs no textnn. Where the kernels don't load, NumPy makes the features."""
    root = Path(runtime.__file__).parent
    names = (path.relative_to(root) for path in sorted(root.rglob("*")) if path.is_file())
    wanted = (name for name in names if name.suffix not in (".cpp", ".h") and "__pycache__" not in name.parts)
    return {name.as_posix(): (root / name).read_bytes() for name in wanted}


def _package_name(name: str) -> str:
    package = re.sub(r"[-.]", "_", name)
    if not re.fullmatch(r"[A-Za-z](\w*[A-Za-z0-9])?", package, re.ASCII) or keyword.iskeyword(package):
        raise TextnnError(f"the name of --out is the name to import, and {name!r} can't be one. Try my_model.")
    if package.lower() in (*sys.stdlib_module_names, *_REQUIRES, "textnn", "pip"):
        raise TextnnError(f"the name of --out is the name to import, and {package} is taken. Try {package}_model.")
    return package


def _standalone_class(run: Run) -> type:
    """With no backend, a model that needs torch fails here and not where the wheel is installed."""
    try:
        if run.heads:
            Classifier(run).answers(run.columns.empty_row())
        else:
            LanguageModel(run).score("")
    except TextnnError:
        raise TextnnError(
            f"this model ({run.kinds}) needs torch, which a wheel leaves out. Teach a default model with "
            "`textnn train DATA --teacher RUN`, or see what --format onnx covers. If `textnn --version` reports no "
            "kernels, that is the cause."
        ) from None
    return Classifier if run.heads else LanguageModel


def _version(run: Run, manifest: bytes) -> str:
    """The training time as one number, which has no leading zero for pip to drop, and then a short checksum.

    The checksum tells apart two models of the same second. It is no local version (`+...`), as PyPI refuses those.
    """
    checksum = int(sha256(manifest).hexdigest()[:6], 16)
    return f"{_training_time(run):%Y%m%d%H%M%S}.{checksum}"


def _training_time(run: Run) -> datetime:
    if run.trained:
        return datetime.fromisoformat(run.trained)
    assert run.folder is not None  # only a run that was loaded lacks its date
    return datetime.fromtimestamp((run.folder / MANIFEST).stat().st_mtime, UTC)


def _platform_tag() -> str:
    python = f"cp{sysconfig.get_config_var('py_version_nodot')}"
    platform = re.sub(r"[-.]", "_", sysconfig.get_platform())
    if macos := re.fullmatch(r"macosx_(\d+)(?:_\d+)?_(\w+)", platform):
        major, machine = int(macos[1]), macos[2]
        if major >= 11 or machine == "arm64":  # from macOS 11, the first for arm64, pip accepts no minor version but 0
            platform = f"macosx_{max(major, 11)}_0_{machine}"
    return f"{python}-{python}{getattr(sys, 'abiflags', '')}-{platform}"


def _text(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _digest(data: bytes) -> str:
    return urlsafe_b64encode(sha256(data).digest()).rstrip(b"=").decode()
