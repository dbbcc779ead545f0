"""Join calls with their outputs, which may come in either order, and in a later run."""

from ..kit import Json, encode
from ..kit.json_lines import text_or_none
from ..kit.log_rows import LogRows
from ..kit.logs import Log
from .lines import Item, call_of, output_text

STREAM = "function_calls"


class Calls:
    def __init__(self, rows: LogRows, log: Log, session: str) -> None:
        self._rows, self._log, self._session = rows, log, session
        self._changed: dict[str, Json] = {}
        self._orphans: dict[str, list[str]] = log.state.setdefault("orphans", {})  # By call id.

    def call(self, item: Item, line_key: str, time: str | None) -> bool:
        """False for a call id that the file has used before. The first call keeps the row."""
        call_id = text_or_none(item.call_id)
        if call_id and self._find(call_id):
            return False
        row = self._new(call_id or line_key, call_id, time)
        row["name"], row["arguments"] = call_of(item)
        for key in self._orphans.pop(call_id, ()) if call_id else ():
            if orphan := self._find(key):
                _add_output(row, orphan["output_preview"])
                self._changed.pop(key, None)
                self._rows.remove(STREAM, self._session, self._log.id, encode(key))
        return True

    def output(self, item: Item, line_key: str, time: str | None) -> None:
        call_id = text_or_none(item.call_id)
        if call_id and (row := self._find(call_id)):
            self._changed[call_id] = row
        else:
            row = self._new(f"{line_key}:output", call_id, time)
            if call_id:
                self._orphans.setdefault(call_id, []).append(row["id"])
        _add_output(row, output_text(item.output))

    def flush(self) -> None:
        encoded = [(encode(key), encode(row)) for key, row in self._changed.items()]
        self._rows.add(STREAM, self._session, self._log.id, encoded)
        self._changed.clear()

    def _find(self, key: str) -> Json | None:
        changed = self._changed.get(key)
        return changed or self._rows.copy(STREAM, self._session, self._log.id, encode(key))

    def _new(self, key: str, call_id: str | None, time: str | None) -> Json:
        self._changed[key] = {
            "id": key,
            "session_id": self._session,
            "call_id": call_id,
            "name": None,
            "arguments": None,
            "output_preview": None,
            "timestamp": time,
        }
        return self._changed[key]


def _add_output(row: Json, output: str) -> None:
    before = row["output_preview"]
    row["output_preview"] = output if before in (None, output) else f"{before}\n{output}"
