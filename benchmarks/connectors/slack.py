"""`python -m benchmarks.connectors.slack [MEGABYTES] [folder|zip|archive]`: 2,000 MB by default."""

import json
import random
import sqlite3
import sys
import time
import zipfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from .measure import MB, Measured, first_and_second_run, within

Day = tuple[str, str, list[dict[str, Any]]]  # A channel, a date, and its messages.

CHANNELS = [f"C{number:08}" for number in range(40)]
WORDS = ["kiln", "glaze", "the", "of", "firing", "café", "釉薬", ":fire:", "<@U00000001>"]
ARCHIVE_SCHEMA = """
CREATE TABLE SESSION (ID INTEGER PRIMARY KEY, FINISHED, MODE, CREATED_AT);
INSERT INTO SESSION VALUES (1, 1, 'archive', NULL);
CREATE TABLE CHUNK (ID INTEGER PRIMARY KEY, SESSION_ID, TYPE_ID, FINAL, CHANNEL_ID);
CREATE TABLE CHANNEL (ID, CHUNK_ID, LOAD_DTTM, DATA);
CREATE TABLE MESSAGE (CHUNK_ID, LOAD_DTTM, CHANNEL_ID, TS, IS_PARENT, DATA, ID);
"""


def days(size: int) -> Iterator[Day]:
    """Messages in the shape of a real export, in which one takes about 1,300 bytes."""
    rng = random.Random(1)
    texts = [" ".join(rng.choices(WORDS, k=rng.randrange(3, 60))) for _ in range(2000)]
    for number in range(max(1, size // (1300 * 50))):
        began = 1_600_041_600 + number // len(CHANNELS) * 86400
        messages = []
        for position in range(50):
            text, user = rng.choice(texts), f"U{rng.randrange(200):08}"
            section = {"type": "rich_text_section", "elements": [{"type": "text", "text": text}]}
            message: dict[str, Any] = {
                "type": "message",
                "ts": f"{began + position}.000100",
                "user": user,
                "team": "T00000001",
                "text": text,
                "client_msg_id": f"{rng.getrandbits(128):032x}",
                "user_profile": {"name": user, "image_72": f"https://avatars.example/{user}.png"},
                "blocks": [{"type": "rich_text", "elements": [section]}],
            }
            if position < 5:
                message |= {"thread_ts": f"{began}.000100", "reply_count": 0 if position else 4}
            if position % 10 == 0:
                message["reactions"] = [{"name": "fire", "users": [user], "count": 1}]
            messages.append(message)
        date = time.strftime("%Y-%m-%d", time.gmtime(began))
        yield CHANNELS[number % len(CHANNELS)], date, messages


def export_files(size: int) -> Iterator[tuple[str, str]]:
    yield "channels.json", json.dumps([{"id": key, "name": key.lower()} for key in CHANNELS])
    for channel, date, messages in days(size):
        # The padding stands for the indentation of a real export, which is slow to write.
        padded = (json.dumps(message).ljust(1299) for message in messages)
        yield f"{channel.lower()}/{date}.json", f"[{','.join(padded)}]"


def write_folder(path: Path, size: int) -> None:
    for name, content in export_files(size):
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(content)


def write_zip(path: Path, size: int) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in export_files(size):
            archive.writestr(name, content)


def write_archive(path: Path, size: int) -> None:
    loaded = "2026-01-01 00:00:00"
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript(ARCHIVE_SCHEMA)
        listed = [(key, loaded, json.dumps({"id": key})) for key in CHANNELS]
        db.executemany("INSERT INTO CHANNEL VALUES (?, 1, ?, ?)", listed)
        for chunk, (channel, _, messages) in enumerate(days(size), 1):
            db.execute("INSERT INTO CHUNK VALUES (?, 1, 0, 1, ?)", (chunk, channel))
            rows = [(chunk, loaded, channel, m["ts"], json.dumps(m).ljust(1299)) for m in messages]
            db.executemany("INSERT INTO MESSAGE VALUES (?, ?, ?, ?, 0, ?, NULL)", rows)


WRITERS = {"folder": write_folder, "zip": write_zip, "archive": write_archive}


def runs(size: int, form: str) -> tuple[Measured, Measured]:
    def write(path: Path) -> int:
        WRITERS[form](path, size)
        return len(CHANNELS) + size // (1300 * 50) * 55

    return first_and_second_run("slack", "input", write, f"{size // MB:5} MB {form}")


def main() -> None:
    size = int(sys.argv[1] if len(sys.argv) > 1 else 2000) * MB
    form = sys.argv[2] if len(sys.argv) > 2 else "folder"
    small, _ = runs(size // 10, form)
    large, unchanged = runs(size, form)
    results = [
        within("peak memory over 400 MB", large.peak_bytes / (400 * MB), 1),
        within("CPU for 10 times the input", large.cpu_seconds / small.cpu_seconds, 12),
        within("CPU unchanged over first", unchanged.cpu_seconds / large.cpu_seconds, 0.05),
    ]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
