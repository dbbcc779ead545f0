"""A built-in connector on one file, within this process, since starting one takes too long."""

import io
import json
import pkgutil
from collections import Counter, defaultdict
from functools import cache

import jsonschema_rs

from pdpp_pipeline.connectors.kit import Failure, Run
from pdpp_pipeline.connectors.kit.wire import Wire
from tests.fuzz.driver import CONNECTORS


def fixtures(connector, *patterns):
    folder = CONNECTORS / connector / "fixtures"
    return [path.read_bytes() for pattern in patterns for path in sorted(folder.rglob(pattern))]


@cache
def _manifest(connector):
    return json.loads((CONNECTORS / connector / "manifest.json").read_bytes())


@cache
def validator(connector, stream):
    (declared,) = (one for one in _manifest(connector)["streams"] if one["name"] == stream)
    return jsonschema_rs.validator_for(declared["schema"], validate_formats=True)


class Collected:
    """What one run sent. Any exception but the kit's own `Failure` passes through."""

    def __init__(self, connector, name, data, folder):
        self.path = folder / "input" / name
        self.path.parent.mkdir(parents=True)
        self.path.write_bytes(data)
        (folder / "work").mkdir()
        manifest, out = _manifest(connector), io.BytesIO()
        start = {"connector_options": {"path": str(folder / "input")}}
        start["scope"] = {"streams": [{"name": one["name"]} for one in manifest["streams"]]}
        wire = Wire(out)
        run = Run(manifest, start, wire, io.BytesIO(), folder / "work")
        try:
            pkgutil.resolve_name(f"pdpp_pipeline.connectors.{connector}.collect:collect")(run)
        except Failure as failure:
            run.fail_later(failure)
        run.flush()
        wire.send("DONE")
        self.failures = [failure.code for failure in run.failures]
        self.messages = [json.loads(line) for line in out.getvalue().splitlines()]
        self.skips = Counter(m["reason"] for m in self.messages if m["type"] == "SKIP_RESULT")
        self.left_out = Counter()
        self._rows = defaultdict(dict)
        for message in self.messages:
            self.left_out.update(
                {one["reason"]: one["count"] for one in message.get("left_out", ())}
            )
            if message["type"] == "RECORD":
                self._land(connector, message)

    def _land(self, connector, record):
        rows, key, data = self._rows[record["stream"]], str(record["key"]), record["data"]
        if record.get("op") == "delete":
            rows.pop(key, None)
            return
        validator(connector, record["stream"]).validate(data)
        numbers = (value for value in data.values() if type(value) is int)
        assert all(abs(number) < 2**63 for number in numbers), "too large for its column"
        rows[key] = data

    def rows(self, stream):
        return list(self._rows[stream].values())
