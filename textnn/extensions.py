"""Users' own models and losses."""

import importlib.util
import inspect
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_type_hints

from pydantic import Field, create_model

from textnn.config import registry
from textnn.config.classifiers import RegisteredConfig
from textnn.config.models import BUILT_IN_MODELS
from textnn.runtime.errors import TextnnError

Class = TypeVar("Class", bound=type)
Function = TypeVar("Function", bound=Callable[..., Any])

_RESERVED_ARGUMENTS = ("type", "embedding", "features", "tag_dim", "word_dropout")


def register_model(name: str) -> Callable[[Class], Class]:
    """Makes an `nn.Module` the `model.type` of this name. Its typed arguments become keys of the `model` section.

    It is given `dim`, and must set `self.width`. Its `forward(vectors, mask)` takes (batch, length, dim) and
    (batch, length), and gives (batch, width).
    """
    _check_name(name, "register_model", BUILT_IN_MODELS)

    def register(module: Class) -> Class:
        arguments = _arguments(module)
        fields: dict[str, Any] = {"type": (Literal[name], name), **arguments}
        about = inspect.getdoc(module) if module.__doc__ else f"The registered model {module.__name__}."
        section = create_model(module.__name__, __base__=RegisteredConfig, __doc__=str(about).split("\n")[0], **fields)
        section.module, section.arguments = module, tuple(arguments)
        registry.MODELS[name] = section
        return module

    return register


def register_loss(name: str) -> Callable[[Function], Function]:
    """Makes a function the `train.loss` of this name.

    From logits and targets, both (batch, labels), it gives (batch,).
    """
    _check_name(name, "register_loss", registry.BUILT_IN_LOSSES)

    def register(loss: Function) -> Function:
        registry.LOSSES[name] = loss
        return loss

    return register


def run_code(path: Path) -> None:
    """Import the file of `--code`. As for a script, the modules beside it can be imported."""
    spec = importlib.util.spec_from_file_location(f"textnn_code_{path.stem}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise TextnnError(f"{path} is not a Python file. Give --code the .py file that registers your model or loss.")
    sys.path.append(str(path.absolute().parent))
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except TextnnError:
        raise
    except Exception as error:  # it is the user's own code
        frames = [frame.lineno for frame in inspect.trace() if frame.filename == spec.origin]
        line = f", line {frames[-1]}" if frames else ""
        raise TextnnError(f"{path}{line}: {type(error).__name__}: {error}. Mend the file.") from None


def _check_name(name: object, decorator: str, built_in: Any) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
        raise TextnnError(f'{decorator} needs a name in lower case, as in @textnn.{decorator}("my_name").')
    if name in built_in:
        raise TextnnError(f"{name} is built in. Give {decorator} another name.")


def _arguments(module: type) -> dict[str, Any]:
    """The type and the default of each argument but `dim`."""
    parameters = dict(inspect.signature(module).parameters)
    if parameters.pop("dim", None) is None:
        raise TextnnError(f"{module.__name__} has no argument dim. Add it: it is the width of a word's vector.")
    hints = get_type_hints(module.__init__, include_extras=True)  # type: ignore[misc]
    arguments = {}
    for name, parameter in parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if name in _RESERVED_ARGUMENTS:
            raise TextnnError(f"{module.__name__}'s argument {name} is a key that textnn reads itself. Rename it.")
        if name not in hints:
            raise TextnnError(f"{module.__name__}'s argument {name} has no type. Annotate it, as in {name}: float.")
        default = ... if parameter.default is parameter.empty else parameter.default
        arguments[name] = Annotated[hints[name], Field(strict=False)], default
    return arguments
