from typing import Any


def differences(new: Any, old: Any, key: str = "") -> dict[str, tuple[Any, Any]]:
    """The dotted keys at which two dumped configs differ, with both values."""
    alike = isinstance(new, list | tuple) and isinstance(old, list | tuple) and len(new) == len(old)
    if alike and any(isinstance(item, dict) for item in new):
        new = dict(enumerate(new))
        old = dict(enumerate(old))
    if not (isinstance(new, dict) and isinstance(old, dict)):
        return {} if new == old else {key: (new, old)}
    names = sorted(new | old, key=lambda name: name != "type")  # another type explains the rest
    found = [differences(new.get(name), old.get(name), f"{key}.{name}".lstrip(".")) for name in names]
    return {path: values for some in found for path, values in some.items()}
