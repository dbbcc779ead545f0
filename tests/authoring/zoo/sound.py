"""A sound connector with no kit. Each animal of the zoo is this text with one flaw put in."""

import json
import os
import sys
import time

start = json.loads(sys.stdin.readline())
options, state, sent = start["connector_options"], start["state"] or {}, 0
scopes = {scope["name"]: scope for scope in start["scope"]["streams"]}
work = os.environ["PDPP_WORK_DIR"]


def send(kind, /, **fields):
    print(json.dumps({"type": kind, **fields}), flush=True)


def load(path):
    with open(path) as file:  # noqa: PTH123 - pathlib would double the time to start
        return json.load(file)


def save(path, text):
    with open(path, "w") as file:  # noqa: PTH123
        file.write(text)


def emit(stream, data, op="upsert"):
    global sent
    scope = scopes[stream]
    period, when = scope.get("time_range", {}), data.get("at")
    if when and not period.get("since", "") <= when < period.get("until", "9999"):
        return
    if data["id"] not in scope.get("resources", [data["id"]]):
        return
    data = {name: value for name, value in data.items() if name in scope.get("fields", data)}
    stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    send("RECORD", stream=stream, key=data["id"], data=data, op=op, emitted_at=stamp)
    sent += 1


def give_up(code):
    error = {"message": "Sign in again.", "retryable": False, "code": code}
    send("DONE", status="failed", records_emitted=sent, error=error)
    sys.exit(1)


def sign_in():
    site, token = load(options["site"]), os.environ.get("ZOO_TOKEN")
    has_session = "session" in os.listdir(work)  # noqa: PTH208
    if has_session and site["mood"] == "accepts":
        return
    if token != site["token"] or site["mood"] == "refuses":
        give_up("login_refused")
    if site["mood"] == "signs_out":
        give_up("login_hollow")
    save(f"{work}/session", "open")


def collect_notes():
    notes = sorted(load(options["path"]), key=lambda note: note["revision"])
    since, is_whole = state.get("notes", 0), scopes["notes"].keys() == {"name"}
    for note in notes:
        if note["revision"] < since:
            continue
        if note.get("gone"):
            emit("notes", {"id": note["id"]}, "delete")
        else:
            emit("notes", note)
        if is_whole:
            send("STATE", stream="notes", cursor=note["revision"])
    if is_whole:
        count = sum(not note.get("gone") for note in notes)
        send("PROGRESS", message="Counted", source_totals=[{"stream": "notes", "value": count}])


if "site" in options:
    sign_in()
if "notes" in scopes:
    collect_notes()
if "tags" in scopes:
    for name in ("home", "garden"):
        emit("tags", {"id": name, "colour": name.title()})
send("DONE", status="succeeded", records_emitted=sent)
