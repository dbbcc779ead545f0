"""Connections that read an invented life through the real connectors."""

import sys
from pathlib import Path

from pdpp_pipeline.authoring.life import stand_in
from pdpp_pipeline.authoring.life.cast import ZONE
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.settings.adding import add_connection
from pdpp_pipeline.home.settings.connection import Connection

OF_PEOPLE = ("gmail", "slack", "chatgpt", "github", "claude_code", "codex")
OF_MONEY = ("amazon", "usaa", "chase", "ynab")


def connect(home: Home, folder: Path, key: str, **settings: object) -> Connection:
    """It is named after its connector. One that has `KEY.json` in the folder needs no network."""
    table = {"connector": key, "timezone": ZONE.key, **settings}
    if (replies := folder / f"{key}.json").exists():
        table["command"] = [sys.executable, "-m", stand_in.__name__, key, str(replies)]
        options = {"base_url": "http://127.0.0.1"}  # Each run adds its stand-in's port.
    else:
        options = {"path": str(folder / key)}
    if key == "gmail":
        options["store_attachments"] = "true"
    return add_connection(home, key, table, options, {})[0]
