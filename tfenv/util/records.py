"""Frozen dataclasses to and from JSON, with errors that name the key at fault."""

import dataclasses
import enum
import types
from collections.abc import Callable
from typing import Any, TypeVar, get_args, get_origin

T = TypeVar("T")
_PLAIN = {str: "text in quotes", int: "a whole number", bool: "true or false"}


class Choice(str, enum.Enum):
    """A closed set of words. Members print, compare and serialise as their text."""

    def __str__(self) -> str:
        return str(self.value)


class ShapeError(ValueError):
    """JSON that does not have the shape of the record."""


def checked(test: Callable[[str], object], expected: str) -> dict[str, Any]:
    """Field metadata: each string in the field must pass `test`."""
    return {"test": test, "expected": expected}


def dump(value: Any) -> Any:
    """Plain JSON data. Fields marked `transient` are left out."""
    if value is None or type(value) in _PLAIN:
        return value
    if dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        return {f.name: dump(getattr(value, f.name)) for f in fields if not f.metadata.get("transient")}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, tuple | list):
        return [dump(item) for item in value]
    if isinstance(value, dict):
        return {key: dump(item) for key, item in value.items()}
    return value


def load(kind: type[T], data: object, where: str = "") -> T:
    """Builds a record. Unknown keys are ignored, so that a format can gain keys without a new version."""
    result: T = _load(kind, data, where, {})
    return result


def _load(kind: Any, data: Any, where: str, rule: Any) -> Any:
    if kind in _PLAIN:
        return _load_plain(kind, data, where, rule)
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is types.UnionType:
        return None if data is None else _load(arguments[0], data, where, rule)
    if origin is tuple:
        _expect(isinstance(data, list), where, "a list")
        return tuple(_load(arguments[0], item, f"{where}[{i}]", rule) for i, item in enumerate(data))
    if origin is dict:
        _expect(isinstance(data, dict), where, "an object")
        return {_load(str, k, where, rule): _load(arguments[1], v, f"{where}.{k}", {}) for k, v in data.items()}
    if dataclasses.is_dataclass(kind):
        return _load_record(kind, data, where)
    words = [member.value for member in kind]
    _expect(data in words, where, "one of " + ", ".join(words))
    return kind(data)


def _load_plain(kind: type, data: Any, where: str, rule: Any) -> Any:
    _expect(type(data) is kind, where, _PLAIN[kind])
    if kind is str:
        _expect("\0" not in data, where, "text without NUL characters")
        if "test" in rule and not rule["test"](data):
            _expect(False, where, f"{rule['expected']}, not {data[:80]!r}")
    return data


def _load_record(kind: Any, data: Any, where: str) -> Any:
    _expect(isinstance(data, dict), where, "an object")
    values = {}
    for field in dataclasses.fields(kind):
        key = f"{where}.{field.name}".lstrip(".")
        if field.name in data and not field.metadata.get("transient"):
            values[field.name] = _load(field.type, data[field.name], key, field.metadata)
        elif field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING:
            raise ShapeError(f'"{key}" is missing')
    return kind(**values)


def _expect(holds: bool, where: str, expected: str) -> None:
    if not holds:
        raise ShapeError(f'"{where}" must be {expected}' if where else f"the top level must be {expected}")
