"""Connectors with one flaw each, and the rule that must catch it."""

import json
import sys
from dataclasses import dataclass, field
from pathlib import Path

SOUND = Path(__file__).with_name("sound.py").read_text()
_STAND_IN = """
import json, os
path = os.environ["TMPDIR"] + "/site.json"
with open(path, "w") as file:
    json.dump({"token": os.environ["ZOO_TOKEN"], "mood": os.environ["PDPP_STAND_IN"]}, file)
print(json.dumps({"options": {"site": path}}))
"""


def _note(key, year, revision, text="A note"):
    return {"id": key, "at": f"{year}-03-01T00:00:00Z", "revision": revision, "text": text}


BEFORE = [_note("a", 2021, 1), _note("b", 2022, 2), _note("c", 2023, 3)]
AFTER = [
    BEFORE[2],
    _note("tie", 2023, 3),
    _note("a", 2021, 4, "Edited"),
    {"id": "b", "revision": 5, "gone": True},
    _note("new", 2024, 6),
]


def _stream(name, fields, **more):
    return {
        "name": name,
        "primary_key": ["id"],
        "schema": {"type": "object", "properties": {f: {"type": t} for f, t in fields.items()}},
        "coverage_statement": {"kind": "full", "included": "Everything."},
        **more,
    }


def _documents(login):
    notes = {"id": "string", "at": "string", "revision": "integer", "text": "string"}
    cursor = {"incremental": True, "cursor_field": "revision", "consent_time_field": "at"}
    manifest = {
        "protocol_version": "0.1.0",
        "connector_id": "urn:zoo",
        "version": "1",
        "display_name": "Zoo",
        "command": ["{python}", "-S", "connector.py"],
        "options_schema": {"properties": {"path": {"format": "path"}, "site": {}}},
        "streams": [
            _stream("notes", notes, semantics="mutable_state", **cursor),
            _stream("tags", {"id": "string", "colour": "string"}, semantics="append_only"),
        ],
    }
    rules = {"keys": "source", "key_rule": "Its id.", "deletes": "sent"}
    origin = {"author": "A", "source": "B", "evidence": "invented", "met_live_source": False}
    bundle = {"version": 1, "provenance": origin, "cursor": "A revision."}
    bundle["streams"] = {"notes": rules, "tags": rules}
    if login:
        manifest["credentials_schema"] = {"properties": {"ZOO_TOKEN": {"format": "password"}}}
        bundle["stand_in"] = ["{python}", "-S", "-c", _STAND_IN]
        bundle["verifier"] = {"before_login": "A session.", "after_login": "An account."}
    steps = [{"options": {"path": f"{when}/notes.json"}} for when in ("before", "after")]
    return {
        "manifest.json": manifest,
        "bundle.json": bundle,
        "cases.json": {"version": 1, "cases": [{"name": "grows", **steps[0], "then": steps[1:]}]},
        "before/notes.json": BEFORE,
        "after/notes.json": AFTER,
    }


@dataclass
class Animal:
    rule: str | None = None  # None for a sound one.
    old: str = ""
    new: str = ""
    login: bool = False
    # By "FILE KEY KEY...": a new value, or None to remove it.
    edits: dict = field(default_factory=dict)

    def build(self, folder):
        assert not self.old or SOUND.count(self.old) == 1, self.old
        documents = json.loads(json.dumps(_documents(self.login)))
        for place, value in self.edits.items():
            *path, last = (int(step) if step.isdigit() else step for step in place.split())
            target = documents
            for step in path:
                target = target[step]
            if value is None:
                del target[last]
            else:
                target[last] = value
        for name, document in documents.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(json.dumps(document))
        (folder / "connector.py").write_text(SOUND.replace(self.old, self.new))
        return folder


COMMAND = [sys.executable, "-S", "connector.py"]
_DONE = 'send("DONE", status="succeeded", records_emitted=sent)'
_TAG = '{"id": name, "colour": name.title()}'
_NOTES = "manifest.json streams 0"
_NO_TOTALS = "    if is_whole:\n        count"
_SKIP_OLD = 'note["revision"] < since'
_SESSION = 'save(f"{work}/session", "open")'


def _at_the_end(rule, line, **more):
    return Animal(rule, _DONE, f"{line}\n{_DONE}", **more)


def _on_resume(rule, condition):
    """Its count would give the loss away too, so it states none."""
    passage = SOUND[SOUND.index(_SKIP_OLD) : SOUND.index(_NO_TOTALS) + len(_NO_TOTALS)]
    flawed = passage.replace(_SKIP_OLD, condition).replace(_NO_TOTALS, "    if 0:\n        count")
    return Animal(rule, passage, flawed)


SOUND_ONES = {
    "plain": Animal(),
    "with a login": Animal(login=True),
    "refuses scopes openly": Animal(
        old="    if when and not",
        new='    if scope.keys() != {"name"}:\n'
        '        return send("SKIP_RESULT", stream=stream, reason="scope_not_supported")\n'
        "    if when and not",
    ),
    "stamps its rows": Animal(old="name.title()", new="str(os.getpid())"),
}
FLAWED = {
    "wire": {
        "manifest without a key": Animal("manifest_valid", edits={f"{_NOTES} primary_key": []}),
        "time field not in schema": Animal(
            "manifest_valid", edits={"manifest.json streams 1 consent_time_field": "when"}
        ),
        "no identity rule": Animal("bundle_described", edits={"bundle.json streams tags": None}),
        "writes in its own folder": _at_the_end("bundle_described", 'save("log.txt", "ran")'),
        "prints chatter": _at_the_end("messages_valid", 'print("almost done")'),
        "blank line": _at_the_end("messages_valid", "print()"),
        "miscounts": _at_the_end("messages_valid", "sent += 1"),
        "no DONE": Animal("messages_valid", _DONE, ""),
        "wrong exit status": Animal("messages_valid", _DONE, f"{_DONE}; sys.exit(3)"),
        "no emitted_at": Animal("messages_valid", ", emitted_at=stamp", ""),
        "key contradicts data": Animal(
            "messages_valid", 'key=data["id"]', 'key=data["id"].replace("home", "house")'
        ),
        "prompts unannounced": _at_the_end(
            "messages_valid",
            'send("INTERACTION", request_id="1", kind="manual_action", message="Go"); input()',
        ),
        "wrong type": Animal("records_match_schema", "name.title()", "len(name)"),
        "undeclared field": Animal("no_undeclared_fields", _TAG, '{"id": name, "extra": 1}'),
        "ignores the streams": Animal(
            "streams_obeyed", 'if "tags" in scopes:', 'if scopes.setdefault("tags", {"name": 1}):'
        ),
        "ignores time_range": Animal("time_range_obeyed", "if when and not", "if 0 and not"),
        "until is inclusive": Animal("time_range_obeyed", "when < period", "when <= period"),
        "since is exclusive": Animal("time_range_obeyed", "<= when", "< when"),
        "ignores resources": Animal("resources_obeyed", '"resources"', '"unused"'),
        "ignores fields": Animal("fields_obeyed", '"fields"', '"unused"'),
        "keys from the clock": Animal(
            "keys_stable", _TAG, '{"id": f"{name}{os.stat(work).st_mtime_ns}"}'
        ),
        "colliding keys": Animal("keys_stable", '"id": name, ', '"id": "tag", '),
        "secret on stderr": Animal(
            "secrets_kept", _SESSION, f"{_SESSION}; print(token, file=sys.stderr)", login=True
        ),
        "secret in a message, as base64": Animal(
            "secrets_kept",
            _SESSION,
            f"{_SESSION}; import base64;"
            ' send("PROGRESS", message=base64.b64encode(b"u:" + token.encode()).decode())',
            login=True,
        ),
        "secret in a file": Animal("secrets_kept", '"open")', "token)", login=True),
    },
    "incremental": {
        "cursor ahead of its records": Animal(
            "resume_loses_nothing",
            "    for note in notes:\n",
            '    is_whole and send("STATE", stream="notes", cursor=notes[-1]["revision"])\n'
            "    for note in notes:\n",
        ),
        "one bad STATE in the middle": Animal(
            "resume_loses_nothing",
            'cursor=note["revision"]',
            'cursor=9 if note["revision"] == 2 else note["revision"]',
        ),
        "keeps its own cursor": Animal(
            "full_run_sends_all",
            '    since, is_whole = state.get("notes", 0),',
            '    own = load(f"{work}/own") if os.path.exists(f"{work}/own") else 0\n'
            '    save(f"{work}/own", str(notes[-1]["revision"]))\n'
            '    since, is_whole = state.get("notes", own),',
        ),
        "ignores its cursor": Animal("resume_saves_work", 'state.get("notes", 0)', "0"),
        "misses appends": _on_resume(
            "appends_arrive", f'{_SKIP_OLD} or since and note["id"] == "new"'
        ),
        "misses updates": _on_resume(
            "updates_arrive", f'{_SKIP_OLD} or since and note.get("at", "9") < "2022"'
        ),
        "misses deletes": _on_resume("deletes_arrive", f'{_SKIP_OLD} or note.get("gone")'),
        "misses ties": _on_resume("ties_arrive", 'note["revision"] <= since'),
        "misses a stated change": Animal(
            "updates_arrive",
            edits={
                "bundle.json changes": [
                    {"case": "grows", "stream": "notes", "key": "c", "values": {"text": "Other"}}
                ]
            },
        ),
    },
    "verifier": {
        "has none": Animal("has_verifier", login=True, edits={"bundle.json verifier": None}),
        "goes on with no token": Animal(
            "stops_without_credentials", "if token != site", "if token and token != site", True
        ),
        "goes on when refused": Animal(
            "stops_when_refused", 'give_up("login_refused")', "token or give_up('login')", True
        ),
        "calls a refusal success": Animal(
            "stops_when_refused", 'give_up("login_refused")', f"{_DONE}; sys.exit()", True
        ),
        "no gate after login": Animal("gate_after_login", 'give_up("login_hollow")', "pass", True),
        "trusts an old session": Animal(
            "gate_before_login", 'has_session and site["mood"] == "accepts"', "has_session", True
        ),
    },
    "completeness": {
        "no coverage statement": Animal(
            "coverage_declared", edits={f"{_NOTES} coverage_statement": None}
        ),
        "a subset of nothing": Animal(
            "omissions_named", edits={f"{_NOTES} coverage_statement kind": "curated_subset"}
        ),
        "full, yet leaves out": _at_the_end(
            "omissions_named",
            'send("PROGRESS", message="Left", left_out=[{"stream": "notes", "reason": "old"}])',
        ),
        "misses its own count": Animal("totals_met", '"value": count', '"value": count + 1'),
        "loses details": _at_the_end(
            "details_accounted",
            '"tags" in scopes and send("DETAIL_COVERAGE", reference_only=True, stream="tags",'
            ' state_stream="tags", required_keys=["home", "shed"], hydrated_keys=["home"])',
        ),
    },
}
