"""Declarations of the JSON that a connector knows, and the search for what lies outside them."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

Names = str | Iterable[str]  # In a string, they are separated by spaces.

_PLAIN_NAME = re.compile(r"(?!.*\d{4})[A-Za-z_$@][\w$@./:+-]{0,63}", re.ASCII)
_CONTAINERS = frozenset((dict, list))


class Unknown(NamedTuple):
    path: str  # Such as `message.content[type=poll]`. It holds names only, and no positions.
    value: Any


class Shape:
    """An object's keys. A list of such objects has the same shape.

    `read` names the keys whose plain values, or lists of plain values, land; an object there is
    unknown. `whole` names those that land whatever they hold. `inside` gives the shapes of nested
    objects: name such a key in `read` too if a plain value there lands. `left_out` maps each reason
    to the keys that are omitted for it, with all that is under them.
    """

    def __init__(
        self,
        read: Names = (),
        *,
        whole: Names = (),
        inside: Mapping[str, "Shape"] | None = None,
        left_out: Mapping[str, Names] | None = None,
    ) -> None:
        self.read = _names(read)
        self.inside = dict(inside or {})
        self.unchecked = _names(whole).union(*map(_names, (left_out or {}).values()))
        self._known = self.read | self.unchecked | self.inside.keys()

    def unknown(self, value: object, path: str = "") -> list[Unknown]:
        """The parts of `value` that no rule names."""
        found: list[Unknown] = []
        self.search(value, path, found)
        return found

    def search(self, value: Any, path: str, found: list[Unknown], read: bool = False) -> None:
        """Add the unknown parts to `found`. With `read`, a plain value in this place is known."""
        if type(value) is dict:
            self._search_object(value, path, found)
        elif type(value) is list:
            for item in value:
                self.search(item, path, found, read)
        elif value is not None and not read:
            found.append(Unknown(path, value))

    def _search_object(self, value: dict[str, Any], path: str, found: list[Unknown]) -> None:
        read, unchecked = self.read, self.unchecked
        for name, item in value.items():
            if name in read:
                if type(item) not in _CONTAINERS:
                    continue
            elif item is None or name in unchecked:
                continue
            if name in self._known:
                inner = self.inside.get(name, _NO_KEYS)
                inner.search(item, f"{path}.{name}" if path else name, found, name in read)
            else:
                label = plain_name(name)
                part = item if label == name else {name: item}  # The key may be the content.
                found.append(Unknown(f"{path}.{label}" if path else label, part))


class Each(Shape):
    """An object whose keys are ids, and whose values all have one shape."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape

    def _search_object(self, value: dict[str, Any], path: str, found: list[Unknown]) -> None:
        path = f"{path}.*" if path else "*"
        for item in value.values():
            self.shape.search(item, path, found)


class ByType(Shape):
    """Objects whose shape depends on the word at `key`. One of another type is unknown as a whole.

    Each shape must name `key` too, and the type None is an object without it. `whole` and
    `left_out` name types here. `otherwise` is the shape of other types, where they land too.
    """

    def __init__(
        self,
        key: str,
        shapes: Mapping[str | None, Shape],
        *,
        whole: Names = (),
        left_out: Mapping[str, Names] | None = None,
        otherwise: Shape | None = None,
    ) -> None:
        super().__init__(whole=whole, left_out=left_out)
        self.key, self.shapes, self._otherwise = key, shapes, otherwise

    def knows(self, kind: str | None) -> bool:
        return kind in self.shapes or kind in self.unchecked

    def _search_object(self, value: dict[str, Any], path: str, found: list[Unknown]) -> None:
        kind = value.get(self.key)
        if type(kind) in _CONTAINERS:
            kind = "*"
        if shape := self.shapes.get(kind):
            shape._search_object(value, f"{path}[{self.key}={kind}]" if kind else path, found)
        elif kind in self.unchecked:
            return
        elif self._otherwise:
            self._otherwise._search_object(value, path, found)
        else:
            found.append(Unknown(f"{path}[{self.key}={plain_name(kind or 'none')}]", value))


class _Anything(Shape):
    def _search_object(self, value: dict[str, Any], path: str, found: list[Unknown]) -> None:
        pass


def plain_name(name: object) -> str:
    """The name, or `*` for one that may be content or an id. Paths are shown in Dagster."""
    return name if isinstance(name, str) and _PLAIN_NAME.fullmatch(name) else "*"


def _names(names: Names) -> frozenset[str]:
    return frozenset(names.split() if isinstance(names, str) else names)


ANYTHING = _Anything()  # An object that lands whole.
_NO_KEYS = Shape()
