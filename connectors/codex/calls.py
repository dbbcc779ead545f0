"""Join calls with their outputs, which may come in either order, and in a later run.

Some providers number their calls, so one id can mean several. A later call in a rollout then has
the key `ID#2`, and one in a later rollout `ID@ROLLOUT`.
"""

from collections.abc import Callable

from ..kit import Json, encode
from ..kit.json_lines import text_or_none
from ..kit.log_rows import LogRows, Shared
from ..kit.logs import Log
from .lines import Item, call_of

STREAM = "function_calls"
_RANDOM_ID_LENGTH = 20  # An id this long is not met twice by chance.


class Calls:
    def __init__(self, rows: LogRows, log: Log, session: str) -> None:
        self._rows, self._log, self._session = rows, log, session
        self._changed: dict[str, Json] = {}
        # Where this run reads the whole log, the index need not be asked for other keys.
        self._keys: set[str] | None = None if log.state else set()
        # By call id: outputs without a call, this turn's calls without an output, and reuses.
        self._orphans: dict[str, list[str]] = log.state.setdefault("orphans", {})
        self._waiting: dict[str, list[str]] = log.state.setdefault("waiting", {})
        self._uses: dict[str, int] = log.state.setdefault("uses", {})

    def call(self, item: Item, line_key: str, time: str | None) -> str | None:
        """The call's key. None for a line that repeats the last call of its id, time and all."""
        call_id = text_or_none(item.call_id)
        name, arguments = call_of(item)
        key = call_id or line_key
        if call_id and (last := self._find(self._last_key(call_id))):
            if time and (name, arguments, time) == (*_command(last), last["timestamp"]):
                return None
            self._uses[call_id] = self._uses.get(call_id, 1) + 1
            key = self._last_key(call_id)
        row = self._new(key, call_id, time)
        row["name"], row["arguments"] = name, arguments
        if call_id in self._orphans:
            self._adopt(row, self._orphans.pop(call_id))
        elif call_id:
            self._waiting.setdefault(call_id, []).append(key)
        return key

    def _adopt(self, row: Json, orphans: list[str]) -> None:
        for key in orphans:
            if orphan := self._find(key):
                _add_output(row, orphan["output_preview"])
                self._changed.pop(key, None)
                self._rows.remove(STREAM, self._session, self._log.id, encode(key))

    def output(self, item: Item, text: str, line_key: str, time: str | None) -> str:
        """Add an output to its call, and return the row's key."""
        call_id = text_or_none(item.call_id)
        if call_id and (row := self._find(self._answered_key(call_id))):
            self._changed[row["id"]] = row
        else:
            row = self._new(f"{line_key}:output", call_id, time)
            if call_id:
                self._orphans.setdefault(call_id, []).append(row["id"])
        _add_output(row, text)
        return str(row["id"])

    def begin_turn(self) -> None:
        """A call that was interrupted must not take the output of the next one with its id."""
        self._waiting.clear()

    def flush(self) -> None:
        encoded = [(encode(key), encode(row)) for key, row in self._changed.items()]
        self._rows.add(STREAM, self._session, self._log.id, encoded)
        self._changed.clear()

    def _answered_key(self, call_id: str) -> str:
        waiting = self._waiting.pop(call_id, None)
        if not waiting:
            return self._last_key(call_id)
        if len(waiting) > 1:
            self._waiting[call_id] = waiting[1:]
        return waiting[0]

    def _last_key(self, call_id: str) -> str:
        return f"{call_id}#{self._uses[call_id]}" if call_id in self._uses else call_id

    def _find(self, key: str) -> Json | None:
        if self._keys is not None and key not in self._keys:
            return None
        changed = self._changed.get(key)
        return changed or self._rows.copy(STREAM, self._session, self._log.id, encode(key))

    def _new(self, key: str, call_id: str | None, time: str | None) -> Json:
        if self._keys is not None:
            self._keys.add(key)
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


def separate_calls(rows: LogRows, shared: Shared, is_fork: Callable[[str], bool]) -> None:
    """Give a row of its own to each call that only shares its id with those of older rollouts."""
    times: dict[tuple[str | None, str | None], set[str | None]] = {}  # Of each command so far.
    for session, log in shared.holders:
        call = rows.copy(STREAM, session, log, shared.key)
        if call is None:
            continue
        earlier = times.get(_command(call))
        is_copy = earlier is not None and (
            len(call["call_id"] or "") >= _RANDOM_ID_LENGTH
            or is_fork(session)
            or call["timestamp"] in earlier
        )
        own = call | {"id": f"{call['id']}@{log}"}
        key, own_log = encode(own["id"]), separated_log(log)
        stored = rows.copy(STREAM, session, own_log, key)
        if times and not is_copy:
            if stored != own:
                rows.add(STREAM, session, own_log, [(key, encode(own))])
        elif stored:
            rows.remove(STREAM, session, own_log, key)
        times.setdefault(_command(call), set()).add(call["timestamp"])


def separated_log(log: str) -> str:
    """The name under which `separate_calls` stores a rollout's rows."""
    return f"{log} separated"


def _command(call: Json) -> tuple[str | None, str | None]:
    return call["name"], call["arguments"]


def _add_output(row: Json, output: str) -> None:
    before = row["output_preview"]
    row["output_preview"] = output if before in (None, output) else f"{before}\n{output}"
