"""One stream of the manifest, and what START asks of it."""

from datetime import UTC, datetime

from .errors import Failure
from .times import parse_instant
from .wire import Json, encode

Key = str | list[str]


def canonical(key: Key) -> str:
    return key if isinstance(key, str) else encode(key).decode()


class StreamScope:
    def __init__(self, declared: Json, asked: Json | None) -> None:
        self.name: str = declared["name"]
        self.encoded_name = encode(self.name)
        self.key_fields: list[str] = declared["primary_key"]
        self.wanted = asked is not None
        asked = asked or {}
        self._time_field: str | None = declared.get("consent_time_field")
        time_range = (asked.get("time_range") or {}) if self._time_field else {}
        self.since = self._bound(time_range.get("since"))
        self.until = self._bound(time_range.get("until"))
        self.resources = frozenset(asked["resources"]) if asked.get("resources") else None
        self.fields: frozenset[str] | None = None
        if asked.get("fields"):
            required = declared["schema"].get("required", ())
            self.fields = frozenset((*asked["fields"], *required, *self.key_fields))
        self.narrowed = bool(self.since or self.until or self.resources or self.fields)
        # Only a run that takes the whole stream may move its cursor or state its totals.
        self.whole = self.wanted and not self.narrowed
        self.takes_whole_records = self.wanted and not (self.resources or self.fields)

    def holds(self, period: dict[str, str]) -> bool:
        """Whether all of a period, `{since, until}`, lies in the time range."""
        since, until = self._ends(period)
        return not (self.since and since < self.since) and not (self.until and until > self.until)

    def touches(self, period: dict[str, str]) -> bool:
        since, until = self._ends(period)
        return not (self.since and until <= self.since) and not (self.until and since >= self.until)

    def _ends(self, period: dict[str, str]) -> tuple[datetime, datetime]:
        """A period of another field could hold any record."""
        ends = period if period.get("field", self._time_field) == self._time_field else {}
        return (
            parse_instant(ends.get("since")) or datetime.min.replace(tzinfo=UTC),
            parse_instant(ends.get("until")) or datetime.max.replace(tzinfo=UTC),
        )

    def _bound(self, text: object) -> datetime | None:
        moment = parse_instant(text)
        if text is not None and moment is None:
            raise Failure(
                "scope_not_supported",
                f"The time range of {self.name} has the bound {text!r}. Give an ISO 8601 time.",
                "not_retriable",
            )
        return moment

    def key_of(self, data: Json) -> Key:
        parts = [data[field] for field in self.key_fields]
        if None in parts:
            raise ValueError(f"a record of {self.name} has a null key")
        return str(parts[0]) if len(parts) == 1 else [str(part) for part in parts]

    def admits_key(self, key: Key) -> bool:
        return self.resources is None or canonical(key) in self.resources

    def narrow(self, data: Json) -> Json | None:
        """The part of a record that was asked for, if any. One with no time is always in range."""
        if not self.admits_key(self.key_of(data)):
            return None
        moment = parse_instant(data.get(self._time_field)) if self._time_field else None
        if moment and (
            (self.since and moment < self.since) or (self.until and moment >= self.until)
        ):
            return None
        if self.fields is None:
            return data
        return {name: value for name, value in data.items() if name in self.fields}
