"""A record's identity."""

from collections.abc import Sequence
from typing import Any

import msgspec

from pdpp_pipeline.protocol.schemas import Json

_encode = msgspec.json.Encoder().encode


class UnusableKey(Exception):
    """The record has no identity. The message names fields, never values."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(reason, message)
        self.reason, self.message = reason, message


def canonical(parts: Sequence[Any]) -> str:
    return str(parts[0]) if len(parts) == 1 else _encode(parts).decode()


def key_of(primary_key: Sequence[str], sent: Any, data: Json, deleted: bool) -> str:
    """The canonical key. It comes from `data`; the `key` that was sent may not contradict it."""
    parts = list(map(_text, map(data.get, primary_key)))
    if sent == parts and None not in parts and parts != [""]:
        return canonical(parts)
    claimed = _claimed_parts(sent, len(parts))
    if deleted and claimed is not None and len(claimed) == len(parts):
        parts = [own if own is not None else part for own, part in zip(parts, claimed, strict=True)]
    if None in parts or parts == [""]:
        missing = [field for field, part in zip(primary_key, parts, strict=True) if not part]
        raise UnusableKey("missing_key", f"data has no usable {', '.join(missing)}")
    # Real connectors send only the first part of a compound key.
    if sent is not None and claimed not in (parts, parts[:1]):
        fields = ", ".join(primary_key)
        raise UnusableKey("contradicting_key", f"key differs from {fields} in data")
    return canonical(parts)


class KeyRule:
    """How one stream's records are identified."""

    def __init__(self, primary_key: Sequence[str]) -> None:
        self.primary_key = tuple(primary_key)
        # Lets the hot loop accept the commonest case without a call.
        self.single_field = primary_key[0] if len(primary_key) == 1 else None

    def key(self, sent: Any, data: Json, deleted: bool) -> str:
        return key_of(self.primary_key, sent, data, deleted)


class ChangedKeyRule(KeyRule):
    """For records that were sent under an earlier `primary_key`: none of them is stranded."""

    def __init__(
        self, primary_key: Sequence[str], former: Sequence[str], renamed: dict[str, str]
    ) -> None:
        super().__init__(primary_key)
        self.single_field = None
        self._former = former
        self._renamed = renamed  # A delete carries only the former key.

    def key(self, sent: Any, data: Json, deleted: bool) -> str:
        try:
            former = key_of(self._former, sent, data, deleted)
        except UnusableKey:
            return super().key(sent, data, deleted)
        try:
            self._renamed[former] = super().key(None, data, deleted)
        except UnusableKey:
            return self._renamed.get(former, former)
        return self._renamed[former]


def _text(value: object) -> str | None:
    if type(value) is str:
        return value
    if type(value) is int:
        return str(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value) if isinstance(value, float) else None


def _claimed_parts(sent: object, width: int) -> list[str | None] | None:
    if isinstance(sent, str) and width > 1 and sent.startswith("["):
        try:
            sent = msgspec.json.decode(sent)
        except (msgspec.DecodeError, RecursionError):
            return [str(sent)]
    if isinstance(sent, list):
        return [_text(part) for part in sent]
    return None if sent is None else [_text(sent)]
