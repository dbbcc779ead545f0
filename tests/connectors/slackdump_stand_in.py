"""Stands in for slackdump: its command line and its database, with no network.

The JSON file named by STAND_IN says which archive to deliver and how to end. Calls are added to it.
"""

import json
import os
import signal
import sqlite3
import sys
from pathlib import Path

arguments = sys.argv[1:]
if arguments == ["version"]:
    sys.exit(0)
script = Path(os.environ["STAND_IN"])
plan = json.loads(script.read_text())
script.write_text(json.dumps(plan | {"calls": [*plan.get("calls", ()), arguments]}))
session = Path(arguments[arguments.index("-cache-dir") + 1], "session.bin")

if arguments[:2] == ["workspace", "new"]:
    print("signing in with", os.environ["SLACK_TOKEN"], os.environ["SLACK_COOKIE"])
    if os.environ["SLACK_TOKEN"] != plan["token"]:
        sys.exit(4)
    session.write_text(os.environ["SLACK_TOKEN"])
    sys.exit(0)

assert session.exists() and "PDPP_OWNER_TOKEN" not in os.environ
folder = Path(arguments[arguments.index("-o") + 1] if "-o" in arguments else arguments[-1])
folder.mkdir(exist_ok=True)
db = sqlite3.connect(folder / "slackdump.sqlite", isolation_level=None)
db.execute("PRAGMA journal_mode = WAL")
db.execute("ATTACH ? AS given", (plan["archive"],))
for (table,) in db.execute("SELECT name FROM given.sqlite_master WHERE type = 'table'").fetchall():
    db.execute(f"DROP TABLE IF EXISTS main.{table}")
    db.execute(f"CREATE TABLE main.{table} AS SELECT * FROM given.{table}")
if plan.get("end"):  # Everything is still in the write-ahead log.
    db.execute("UPDATE main.SESSION SET FINISHED = 0")
    db.execute("UPDATE main.CHUNK SET FINAL = 0 WHERE CHANNEL_ID = 'D0ADABO01'")
    os.kill(os.getpid(), signal.SIGKILL)
db.close()
