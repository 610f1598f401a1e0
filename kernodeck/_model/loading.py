"""Turns JSON from a worker or a saved report into the model's dataclasses.

Neither source is trusted, and neither may cost the whole report: a value of the wrong shape falls
back to its field's default, which means "unknown". A string annotated with a pattern keeps only
the part that matches. That is the allow-list for text that reaches a shareable report.
"""

import dataclasses
import types
import typing
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

T = TypeVar("T")
_INVALID: Any = object()


def load(cls: type[T], data: object) -> T:
    """Build a dataclass whose fields all have defaults."""
    given = data if isinstance(data, Mapping) else {}
    fields = dataclasses.fields(cls)  # type: ignore[arg-type]
    values = {f.name: _convert(f.type, given[f.name]) for f in fields if f.name in given}
    return cls(**{name: value for name, value in values.items() if value is not _INVALID})


def _convert(kind: Any, value: Any) -> Any:
    if kind is Any:
        return value
    if type(kind) is type and type(value) is kind:
        return value
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Annotated:
        found = arguments[1].match(value) if isinstance(value, str) else None
        return found[0] if found else _INVALID
    if origin is Literal:
        return value if value in arguments else _INVALID
    if origin in (typing.Union, types.UnionType):
        options = (_convert(option, value) for option in arguments)
        return next((option for option in options if option is not _INVALID), _INVALID)
    if origin is tuple and isinstance(value, list | tuple):
        items = (_convert(arguments[0], item) for item in value)
        return tuple(item for item in items if item is not _INVALID)
    if origin is Mapping and isinstance(value, Mapping):
        pairs = ((_convert(arguments[0], k), _convert(arguments[1], v)) for k, v in value.items())
        return {k: v for k, v in pairs if k is not _INVALID and v is not _INVALID}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, Mapping):
        return load(kind, value)
    if kind is float and type(value) is int and abs(value) < 1e300:
        return float(value)
    return _INVALID
