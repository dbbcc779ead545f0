"""A home with a history, and the command that is about to be disturbed in it."""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from pdpp_pipeline.home import Home
from pdpp_pipeline.home.settings.adding import add_connection
from tests.durability.commands import captured
from tests.support import MAYBE_TEXT, ROOT, delete, manifest, record, stream, wire

FORGOTTEN_KEY, FORGOTTEN_TEXT = "key-Zq7Xw93kLp", "words-Vb48TnYr52Hs"


class Feed:
    """What connector.py serves for one connection. Each `advance` lets more of it happen."""

    def __init__(self, folder, declared, rounds, past=(), marks=None):
        """`marks` names, for each stream, a field whose value tells a record's versions apart."""
        self.folder, self.marks = folder, marks or {"items": "text"}
        self.changes = [change for changes in rounds for change in changes]
        self.ends = [sum(map(len, rounds[: n + 1])) for n in range(len(rounds))]
        folder.mkdir(parents=True)
        (folder / "manifest.json").write_text(json.dumps(declared))
        (folder / "changes.jsonl").write_bytes(wire(*self.changes))
        (folder / "past.jsonl").write_bytes(wire(*past))
        self.go_to(0)

    def go_to(self, number):
        self.round = number
        draft = self.folder / "happening"
        draft.write_text(str(self.ends[number]))
        draft.replace(self.folder / "happened")

    def advance(self):
        self.go_to(self.round + 1)


@dataclass
class Scene:
    folder: Path
    command: list[str] = field(default_factory=list)
    feeds: dict[str, Feed] = field(default_factory=dict)
    erased: list[str] = field(default_factory=list)  # Texts of which no byte may be left.
    _copies: int = 0

    @property
    def home(self):
        return Home(self.folder / "disk" / f"home{self._copies}")

    @property
    def must_be_repeated(self):
        """Whatever else was disturbed is finished by the next command, or can be left as it is."""
        return self.command[0] in ("backfill", "forget")

    def arguments(self, *command):
        return [*command, "--home", str(self.home.root)]

    def pdpp(self, *command, dagster=False):
        status, output = captured(self.arguments(*command), dagster)
        assert status == 0, f"`pdpp {' '.join(command)}` exits with {status}:\n{output}"
        return output

    def add(self, name, *feed, **options):
        self.feeds[name] = Feed(self.folder / name, *feed, **options)
        settings = {
            "manifest": str(self.folder / name / "manifest.json"),
            "command": [sys.executable, "-S", str(Path(__file__).with_name("connector.py"))],
            "cwd": str(self.folder / name),
            "timezone": "UTC",
        }
        add_connection(self.home.open(), name, settings, {}, {})
        return self.feeds[name]

    def save(self, *command):
        self.command = list(command)
        self._rounds = {name: feed.round for name, feed in self.feeds.items()}
        shutil.copytree(self.home.root, self.folder / "saved")
        return self

    def restore(self):
        shutil.rmtree(self.home.root, ignore_errors=True)
        self._copies += 1  # This process may remember things about a home, by its path.
        shutil.copytree(self.folder / "saved", self.home.root)
        for name, feed in self.feeds.items():
            feed.go_to(self._rounds[name])


def item(key, text, year=2024, **more):
    return record(key, text=text, at=f"{year}-05-01T00:00:00Z", **more)


ITEMS = manifest(stream(when="at", fields={"text": MAYBE_TEXT, "attachment": MAYBE_TEXT}))
_FIRST = [item("a", "first"), item("b", "first", 2023), item("c", "first")]
_SECOND = [item("a", "second"), delete("b"), item("d", "second", attachment="a picture")]
_LAST = [item("c", "last"), item("z", "last")]


def _synced(folder, *rounds, past=()):
    """All but the last of `rounds` have landed. One more is left for the sync after the trial."""
    scene = Scene(folder)
    feed = scene.add("c", ITEMS, [*rounds, _LAST], past)
    for number in range(len(rounds) - 1):
        scene.pdpp("sync", dagster=number == 0)
        feed.advance()
    return scene


def first_sync(folder):
    """It also makes the ledger, the tables and Dagster's storage."""
    return _synced(folder, _FIRST).save("sync")


def sync(folder):
    return _synced(folder, _FIRST, _SECOND).save("sync")


def backfill(folder):
    past = [item("old", "past", 2019), item("older", "past", 2018)]
    return _synced(folder, _FIRST, [], past=past).save("backfill", "c", "--years", "2018..2019")


def prune(folder):
    """There are runs to expire, traces to drop, and files to join and to vacuum."""
    small_files = [[item(f"k{n}", "small")] for n in range(3)]
    scene = _synced(folder, _FIRST, [item("a", "second")], *small_files, [], [], [])
    scene.pdpp("sync")
    subprocess.run(["find", scene.home.lake, "-exec", "touch", "-t202001010000", "{}", "+"])
    return scene.save("prune", "--keep-days", "0")


def rebuild(folder):
    return _synced(folder, _FIRST, _SECOND, [item("a", "third"), item("e", "third")]).save(
        "rebuild", "c"
    )


def forget(folder):
    """The record has two versions and a blob."""
    first, second = (
        item(FORGOTTEN_KEY, f"{FORGOTTEN_TEXT} {n}", attachment=FORGOTTEN_TEXT) for n in (1, 2)
    )
    scene = _synced(folder, [*_FIRST, first], [second], [])
    scene.erased = [FORGOTTEN_KEY, FORGOTTEN_TEXT]
    return scene.save("forget", "c.items", FORGOTTEN_KEY, "--yes")


def forget_connection(folder):
    """Its neighbour must come through whole."""
    scene = _synced(folder, _FIRST, [])
    scene.add("gone", ITEMS, [[item(FORGOTTEN_KEY, FORGOTTEN_TEXT, attachment=FORGOTTEN_TEXT)]])
    scene.pdpp("sync", "gone", dagster=True)
    del scene.feeds["gone"]
    scene.erased = [FORGOTTEN_KEY, FORGOTTEN_TEXT]
    return scene.save("forget", "gone", "--yes")


def large_sync(folder, records=40_000):
    """About 30 MB, which lands by more than one thread and process."""
    made = folder / "workload"
    generator = [sys.executable, ROOT / "benchmarks" / "workload.py", made, f"--records={records}"]
    subprocess.run(generator, check=True)
    rounds = [
        [m for m in map(json.loads, (made / name).read_bytes().splitlines()) if "key" in m]
        for name in ("trace.jsonl", "delta.jsonl")
    ]
    expected = json.loads((made / "expected.json").read_bytes())["after_delta"]
    marks = {name: facts["column"] for name, facts in expected.items()}
    scene = Scene(folder)
    scene.add("c", json.loads((made / "manifest.json").read_bytes()), rounds, marks=marks)
    shutil.rmtree(made)
    return scene.save("sync")


SMALL = {
    make.__name__: make
    for make in (sync, backfill, prune, forget, rebuild, first_sync, forget_connection)
}
