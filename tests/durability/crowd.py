"""Writers that meet, with readers reading throughout."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tests.durability.invariants import check_health, check_tables, read_table
from tests.durability.scenes import ITEMS, Scene, item
from tests.durability.trials import Trial
from tests.support import delete

NAMES = ("one", "two")
_BUSY = "already in progress"
_MEETINGS = [
    (["sync", "one"], ["sync", "two"]),
    (["sync", "one"], ["sync", "one"]),
    (["sync", "two"], ["rebuild", "one"]),
    (["sync", "one"], ["prune", "--keep-days", "0"]),
    (["rebuild", "two"], ["prune", "--keep-days", "0"]),
    (["sync", "two"], ["rebuild", "two"]),
]


def crowded_scene(folder, rounds):
    """Each round changes rows of two years, so a reader that saw half of one would show it."""

    def changes(n):
        rewritten = [item(f"k{year}", f"round {n}", year) for year in (2023, 2024)]
        added = [item(f"new{n}", "new", 2022), item(f"brief{n}", "brief", 2021)]
        return [*rewritten, *added, delete(f"brief{n - 1}")]

    scene = Scene(folder)
    for name in NAMES:
        scene.add(name, ITEMS, [changes(n) for n in range(rounds + 1)])
    return scene


def committed_states(feed):
    rows, states = {}, [set()]
    for number, change in enumerate(feed.changes, 1):
        rows[change["key"]] = change["data"].get("text")
        if number in feed.ends:
            states.append({(key, text) for key, text in rows.items() if text})
    return states


def trials(folder, launcher, count):
    rounds = 2 * len(_MEETINGS)
    return [
        Trial(f"crowd {n}", partial(play, folder / f"crowd{n}", launcher, rounds))
        for n in range(count)
    ]


def play(folder, launcher, rounds):
    """The first meeting is also the home's first use."""
    scene, over = crowded_scene(folder, rounds), threading.Event()
    with ThreadPoolExecutor(4) as pool:
        readers = [
            pool.submit(_keep_reading, scene, partial(read, scene), over)
            for read in (partial(_by_sql, launcher), _by_deltalake)
        ]
        try:
            for number in range(rounds):
                meeting = _MEETINGS[number % len(_MEETINGS)]
                outcomes = list(pool.map(lambda c: launcher.run(scene.arguments(*c)), meeting))
                _check_meeting(meeting, outcomes)
                check_tables(scene)
                for feed in scene.feeds.values():
                    feed.advance()
        finally:
            over.set()
        reads = [reader.result() for reader in readers]
    scene.pdpp("sync", dagster=True)
    for name, feed in scene.feeds.items():
        assert _by_deltalake(scene, name) == committed_states(feed)[-1]
    check_health(scene, dagster=True)
    print(f"{rounds} meetings; {reads[0]} reads by `pdpp sql`, {reads[1]} by deltalake.")
    return True


def _check_meeting(meeting, outcomes):
    may_collide = not set(NAMES) <= {*meeting[0], *meeting[1]}
    for command, outcome in zip(meeting, outcomes, strict=True):
        gave_way = may_collide and outcome.status == 1 and _BUSY in outcome.output
        assert outcome.status == 0 or gave_way, f"{command} beside {meeting}:\n{outcome.output}"
        assert "Traceback" not in outcome.output and not outcome.survivors, outcome
    assert any(outcome.status == 0 for outcome in outcomes), f"both gave way: {meeting}"


def _keep_reading(scene, read, over):
    states = {name: committed_states(feed) for name, feed in scene.feeds.items()}
    latest, reads = dict.fromkeys(NAMES, 0), 0
    while not over.wait(0.1) or not reads:
        for name in NAMES:
            rows = read(name)
            assert rows in states[name][latest[name] :], f"a reader of {name} saw {sorted(rows)}"
            latest[name], reads = states[name].index(rows), reads + 1
    return reads


def _by_sql(launcher, scene, name):
    outcome = launcher.run(scene.arguments("sql", "--json", f"SELECT * FROM {name}.items"))
    assert outcome.status == 0, outcome.output
    return {(row["_key"], row["text"]) for row in json.loads(outcome.output)}


def _by_deltalake(scene, name):
    rows = read_table(scene.home.lake / name / "items", "_key", "text")
    assert len(rows) == len(set(rows)), f"a reader of {name} saw a row twice"
    return set(rows)
