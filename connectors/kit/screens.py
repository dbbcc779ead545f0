"""A fast test of whether JSON text fits a shape, so that only what does not is searched."""

from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import Any

import msgspec

from .shapes import ByType, Each, Shape

_PLAIN: Any = str | int | float | bool | None


def screen(shape: Shape) -> Callable[[bytes | str], object]:
    """A function that raises ValueError for JSON with unknown parts, and for some without."""
    return msgspec.json.Decoder(_object_type(shape)).decode


def _value_type(shape: Shape | None, read: bool) -> Any:
    item = _PLAIN if read else type(None)
    if shape:
        item |= _object_type(shape)
    return item | list[item]  # type: ignore[valid-type]


def _object_type(shape: Shape) -> Any:
    if isinstance(shape, Each):
        return dict[str, _value_type(shape.shape, False)]  # type: ignore[misc]
    if not isinstance(shape, ByType):
        return _struct(shape)
    # Other types, and objects without one, fail here. The search then decides.
    unchecked = [
        msgspec.defstruct("Unchecked", (), tag_field=shape.key, tag=kind)
        for kind in (*shape.unchecked, "")  # With one struct alone, the key would be optional.
    ]
    known = [_struct(inner, shape.key, kind) for kind, inner in shape.shapes.items() if kind]
    return reduce(or_, known + unchecked)


def _struct(shape: Shape, key: str | None = None, kind: str | None = None) -> Any:
    types = {
        name: _value_type(shape.inside.get(name), name in shape.read)
        for name in sorted((*shape.read, *shape.inside))
    } | dict.fromkeys(sorted(shape.unchecked), msgspec.Raw)
    names = {f"f{number}": name for number, name in enumerate(types) if name != key}
    return msgspec.defstruct(
        "Known",
        [(field, types[name], None) for field, name in names.items()],
        rename=names,
        forbid_unknown_fields=True,
        gc=False,
        tag_field=key,
        tag=kind,
    )
