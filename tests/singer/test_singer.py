"""Singer taps, with a scripted tap as a real process."""

import json
import random
import shlex
import sys
from pathlib import Path

import pytest

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.singer.adding import TapRequest, add_tap, rediscover
from pdpp_pipeline.singer.config import from_options, to_options, with_values
from pdpp_pipeline.singer.cursors import Cursors
from tests.support import INTEGER, MAYBE_TEXT, Source, eventually

COMMAND = [sys.executable, "-S", str(Path(__file__).with_name("tiny_tap.py"))]
TOKEN, NESTED = "tok-5d1c9e77aa", "n3sted-9f00c1b2"


def entry(name="items", key=("id",), method="INCREMENTAL", **fields):
    said = {"table-key-properties": list(key), "forced-replication-method": method}
    return {
        "tap_stream_id": f"db-{name}",
        "stream": name,
        "schema": {"properties": {"id": INTEGER, "text": MAYBE_TEXT, **fields}},
        "metadata": [{"breadcrumb": [], "metadata": said}],
    }


def row(id, stream="items", version=None, **data):
    record = {"id": id, "text": "t", **data}
    return {"type": "RECORD", "stream": stream, "record": record, "version": version}


def state(**value):
    return {"type": "STATE", "value": value}


def activate(version):
    return {"type": "ACTIVATE_VERSION", "stream": "items", "version": version}


class TinyTap(Source):
    def __init__(self, bench, *streams, **script):
        super().__init__(bench, "c")
        self.lines = {}
        self.write(streams=list(streams) or [entry()], **script)

    def write(self, **script):
        self.lines |= script
        (self.folder / "script.json").write_text(json.dumps(self.lines))

    def add(self, table=None, **request):
        add_tap(self.bench.home, "c", TapRequest(COMMAND, self.folder, **request), table or {})
        return self

    def play(self, *messages, status=0, **request):
        self.write(messages=messages, status=status)
        return self.sync(**request)

    @property
    def call(self):
        return json.loads((self.folder / "call.json").read_bytes())

    def reasons(self):
        return sorted(stored.gap.reason for stored in self.gaps())


def test_records_land_and_the_state_of_a_successful_run_comes_back(bench):
    tap = TinyTap(bench, entry(), entry("OrderLines", key=("id", "text"))).add()
    result = tap.play(row(1), state(at=0), row(2, "db-items"), row(1, "OrderLines"), state(at=1))
    assert (result.status, result.notes, "state" in tap.call) == ("succeeded", [], False)
    assert (tap.keys(), tap.keys("order_lines"), tap.failing()) == (["1", "2"], ['["1","t"]'], [])
    assert tap.call["properties"] == tap.call["catalog"]

    failed = tap.play(row(3), state(at=2), status=7)
    assert failed.status == "failed" and "exited with status 7" in failed.error.message
    assert tap.keys() == ["1", "2", "3"]

    partial = tap.play(row(9, "OrderLines"), state(at=3), streams=["items"])
    assert tap.call["state"] == {"at": 1} and partial.status == "succeeded"
    selected = [s["metadata"][0]["metadata"]["selected"] for s in tap.call["catalog"]["streams"]]
    assert selected == [True, False]
    tap.play()
    assert tap.call["state"] == {"at": 1}  # order_lines has not got as far as 3.


def test_a_stream_without_a_cursor_or_with_a_new_key_starts_from_nothing():
    cursors = Cursors({"a": Cursors(None).next(["id"], {"at": 1}), "b": "edited by hand"})
    assert cursors.state_for({"a": ["id"]}) == {"at": 1}
    assert cursors.state_for({"a": ["id"], "b": ["id"]}) is None
    assert cursors.state_for({"a": ["other"]}) is None


def test_secrets_reach_the_tap_and_no_file_in_the_home(bench, capsys):
    about = {"settings": {"properties": {"s3": {"properties": {"sig": {"secret": True}}}}}}
    config = {"s3": {"sig": NESTED, "region": "eu"}, "maps": {"email": None}, "door": 73914628}
    tap = TinyTap(bench, about=about, renews={"api_token": "renewed-token-1"})
    tap.add(
        config=config,
        values={"api_token": TOKEN, "page.size": "50"},
        secrets=["door"],
        env={"DB_PASSWORD": "env-secret-77"},
    )
    assert tap.play(row(1)).status == "succeeded"
    assert tap.call["config"] == config | {"api_token": TOKEN, "page": {"size": 50}}
    assert "changed api_token in its config" in capsys.readouterr().err
    assert bench.files_with("Starting with")  # The tap did echo them.
    for secret in (TOKEN, NESTED, "73914628", "env-secret-77"):
        assert bench.files_with(secret) == []
    assert not Path(tap.call["config_file"]).parent.exists()


@pytest.mark.system
def test_a_stopped_run_keeps_its_records_and_leaves_no_config_behind(bench):
    tap = TinyTap(bench, sleep=600).add({"idle_timeout": 10}, values={"api_token": TOKEN})
    assert tap.play(row(1)).error.code == "timeout"
    assert tap.keys() == ["1"]
    eventually(lambda: not Path(tap.call["config_file"]).parent.exists())


def test_any_config_survives_being_split_into_options():
    rng = random.Random(8)

    def value(depth):
        kind = rng.randrange(3) if depth else 0
        if kind == 0:
            return rng.choice([None, True, 7, 1.5, "", "7", "null", "x", "pg://a:b@localhost"])
        if kind == 1:
            return [value(depth - 1) for _ in range(rng.randrange(3))]
        return {name: value(depth - 1) for name in rng.sample(["a", "b.c", "token", "pin"], 2)}

    for _ in range(500):
        config = {name: value(3) for name in ("one", "password", "x.y")}
        options, schemas = to_options(config, {}, ())
        assert from_options(options, {"properties": schemas}) == config
        plain = {k: v for k, v in options.items() if not schemas[k].get("writeOnly")}
        assert "a:b@" not in json.dumps(plain)


def test_set_follows_the_taps_types_and_never_reads_a_secret_as_a_number():
    settings = {"properties": {"account": {"type": ["string", "null"]}}}
    values = {"account": "12", "limit": "12", "password": "1e3", "day": "2025-01-01"}
    assert with_values({}, values, settings, ()) == values | {"limit": 12}


def test_a_keyless_stream_keeps_equal_rows_apart_and_can_be_given_a_key(bench):
    tap = TinyTap(bench, entry(key=(), method="FULL_TABLE")).add()
    tap.play(row(1), row(1), row(2))
    assert tap.play(row(2), row(1), row(1)).streams["items"]["unchanged"] == 3
    tap.play(row(1), row(1), row(2, text="edited"))
    assert (len(tap.keys()), tap.failing()) == (4, ["volume_steady"])

    assert tap.play(row(2, _sdc_deleted_at="2026-01-01T00:00:00Z")).status == "partial"
    assert tap.reasons() == ["delete_without_key"]
    assert "items: the key is now id" in rediscover(tap.connection, {"items": ["id"]})
    assert rediscover(tap.connection, {}) == []
    tap.play(row(1), row(2, _sdc_deleted_at="2026-01-01T00:00:00Z"))
    assert (tap.keys(), tap.reasons()) == (["1"], [])


def test_a_version_deletes_older_rows_only_when_its_run_is_whole(bench):
    tap = TinyTap(bench, entry(method="FULL_TABLE")).add()
    tap.play(activate(1), row(1, version=1), row(2, version=1), row(3, version=1), activate(1))
    tap.play(activate(2), row(1, version=2), row(4, version=2), status=1)
    assert tap.keys() == ["1", "2", "3", "4"]
    tap.play(activate(3), row(1), row(2, version=3))
    assert tap.keys() == ["1", "2"]
    # Deletes are sent again until a cursor shows that they have landed.
    assert tap.play(activate(3), full=True).streams["items"]["received"] == 2
    assert tap.play(activate(3)).streams["items"]["received"] == 0
    assert tap.keys() == ["1", "2"]


def test_changes_of_schema_are_reported_and_rediscovery_takes_them_in(bench, capsys):
    tap = TinyTap(bench, entry(), entry("old")).add()
    tap.play(row(1), row(1, "old"))
    wider = entry(key=("id", "text"), colour=MAYBE_TEXT)
    schema = {"type": "SCHEMA", "stream": "items", "schema": wider["schema"]}
    tap.write(streams=[entry(), entry("fresh")])
    result = tap.play(
        row(2),
        schema | {"key_properties": ["id", "text"]},
        row(2, text="u", colour="red"),
        row(5, "fresh"),
    )
    assert result.status == "partial" and result.streams["fresh"]["rejected"] == 1
    assert tap.reasons() == ["key_changed", "new_streams", "stream_gone"]
    assert "new or changed fields (colour)" in capsys.readouterr().err
    assert tap.rows("id, _rescued")[1]["_rescued"] == {"colour": "red"}

    tap.write(streams=[wider, entry("fresh")])
    assert rediscover(tap.connection, {}) == [
        "items: the key is now id, text",
        "items.colour: a new field",
        "old: no longer offered; its rows stay",
        "fresh: a new stream",
    ]
    assert tap.play(row(5, "fresh")).status == "succeeded"
    assert [tuple(r.values()) for r in tap.rows("id, text, colour")] == [
        (1, "t", None),
        (2, "t", None),
        (2, "u", "red"),
    ]
    assert (tap.keys("old"), tap.keys("fresh"), tap.reasons()) == (["1"], ["5"], [])


def test_odd_output_is_kept(bench):
    price = {"type": ["null", "number"], "maximum": 1e9, "exclusiveMaximum": True}
    tap = TinyTap(bench, entry(price=price)).add()
    exact = '{"type":"RECORD","stream":"items","record":{"id":1,"price":0.10000000000000000001}}'
    result = tap.play(
        "INFO starting", exact, row(2, price=float("nan"), text="\ud83d"), row(None), state(at=1)
    )
    assert (result.status, result.streams["items"]["rejected"]) == ("partial", 1)
    assert b"0.10000000000000000001" in Path(result.trace).read_bytes()
    assert tap.rows("id, _rescued")[1]["_rescued"] == {"price": "NaN"}
    assert bench.files_with("INFO starting")

    batch = {"type": "BATCH", "stream": "items", "manifest": ["file:///batch-1"]}
    result = tap.play('{"type":"RECORD","cut off', batch, {"type": "DONE"}, row(3), state(at=2))
    assert (result.error.code, result.state_committed) == ("unreadable_message", [])
    assert b"cut off" in (trace := Path(result.trace).read_bytes()) and b"batch-1" in trace
    assert tap.keys() == ["1", "2", "3"] and tap.reasons() == ["unreadable_message"]
    tap.play(row(3))
    assert tap.reasons() == []


@pytest.mark.parametrize(
    ("script", "asked", "words"),
    [
        ({"discovery_status": 1}, {}, "exited with status 1.*\n.*Starting with"),
        ({"streams": []}, {}, "no streams"),
        ({"streams": [{"stream": "a"}]}, {}, "did not print a Singer catalog"),
        ({}, {"keys": {"item": ["id"]}}, "Did you mean items"),
        ({}, {"keys": {"items": ["nope"]}}, "no field 'nope'"),
        ({}, {"secrets": ["typo"]}, "names no setting"),
        ({}, {"table": {"streams": ["nope"]}}, "no stream 'nope'"),
    ],
)
def test_a_refused_tap_leaves_nothing_behind(bench, scratch_user, script, asked, words):
    tap = TinyTap(bench)
    tap.write(**script)
    with pytest.raises(UsageError, match=words) as refusal:
        tap.add(values={"api_token": TOKEN}, **asked)
    assert TOKEN not in str(refusal.value)
    assert not bench.home.config.exists() and not (bench.home.root / "taps" / "c").exists()
    assert not list(scratch_user.rglob("*.json"))


def test_the_command_line(bench):
    tap = TinyTap(bench)
    (bench.folder / "config.json").write_text(json.dumps({"api_token": TOKEN, "site": "a"}))
    singer = ("--singer", shlex.join(COMMAND), "--cwd", "c")
    bench.pdpp("add", "c", *singer, "--since", "2020-01-01", status=2)
    said = bench.pdpp("add", "c", *singer, "--config", "config.json", "--set", "site=b")
    assert "Discovered: items." in said and "Stored api_token" in said
    tap.play(row(1))
    assert tap.call["config"] == {"api_token": TOKEN, "site": "b"}
    tap.write(streams=[entry(size=INTEGER)])
    assert "items.size: a new field" in bench.pdpp("add", "c", "--rediscover")
