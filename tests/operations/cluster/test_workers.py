"""Dagster's daemon, Redis and two Celery workers, of which one loses power."""

import json
import signal
from collections import Counter
from urllib.parse import quote

import psutil
import pytest

from tests.operations.cluster.fleet import kill_with_children
from tests.operations.cluster.servers import ENVIRONMENT
from tests.serving import up
from tests.support import eventually, stream

pytestmark = pytest.mark.system

NAMES = [f"c{number:02}" for number in range(10)]
DOOMED = "c05"
_SCRIPT = """
    name = os.path.basename(os.getcwd())
    turn = (start()["state"] or {}).get("items", 0) + 1
    with open("homes", "a") as homes:
        print(os.environ["PDPP_WORK_DIR"].split("/")[-4], file=homes)
    keys = range(100 * turn, 100 * turn + 200)
    text = f"{name} {turn}"
    rows = [record(f"k{k}", text=text, at=f"{2020 + k % 3}-05-01T00:00:00Z") for k in keys]
    send(*rows[:120], state(-1))
    while os.path.exists("hang"):
        time.sleep(0.05)
    send(*rows[120:], {**record("k100"), "op": "delete"}, state(turn), done(201))
"""
_ALL_ROWS = " UNION ALL ".join(f'SELECT id, text, year("at") AS year FROM {n}.items' for n in NAMES)


def populate(machine):
    sources = {name: machine.add(stream(when="at"), name=name).script(_SCRIPT) for name in NAMES}
    for name in NAMES[::5]:  # These go on from a cursor, and rewrite files.
        sources[name].sync()
    return sources


def launch(served, name):
    selector = 'repositoryLocationName: "pdpp", repositoryName: "__repository__"'
    selector += f', jobName: "{name}_{"sync" if NAMES.index(name) % 2 else "sync_now"}"'
    query = f"mutation {{launchRun(executionParams: {{selector: {{{selector}}}}}) {{__typename}}}}"
    assert served.graphql(query) == {"launchRun": {"__typename": "LaunchRunSuccess"}}


def test_two_workers_end_with_the_tables_of_one_machine(fleet):
    alone = fleet.lone_machine("alone")
    for source in populate(alone).values():
        source.sync()
    fleet.settings |= {"lease_seconds": 15, "max_runs": 4}
    head = fleet.lone_machine("head")
    sources = populate(head)
    fleet.configure(head).pdpp("cluster", "copy")
    machines = {name: fleet.machine(name) for name in ("east", "west")}
    workers = {
        name: fleet.start(m, "cluster", "worker", "--runs", 1) for name, m in machines.items()
    }
    doomed = sources[DOOMED].folder
    (doomed / "hang").touch()

    def statuses():
        return Counter(
            s for (s,) in fleet.query("SELECT status FROM runs WHERE pipeline_name LIKE 'c%'")
        )

    with up(head) as served:
        for name in NAMES:
            launch(served, name)
        eventually(lambda: fleet.is_recording(DOOMED), 300)
        dead = (doomed / "homes").read_text().split()[-1]
        kill_with_children(workers.pop(dead))
        (doomed / "hang").unlink()
        eventually(lambda: statuses()["FAILURE"], 300)
        assert served.runs(connection=DOOMED) == ["FAILURE"]
        cursor = f"SELECT document FROM pdpp_shared.cursors WHERE connection = '{DOOMED}'"
        assert [json.loads(text)["json"] for (text,) in fleet.query(cursor)] == ["1"]
        launch(served, DOOMED)
        eventually(lambda: statuses().keys() <= {"SUCCESS", "FAILURE"}, 600)
        assert statuses() == {"SUCCESS": len(NAMES), "FAILURE": 1}
        shown = str(served.graphql("{instance {info}}"))
        assert "CeleryRunLauncher" in shown

        (survivor,) = workers
        marker = machines[survivor].home.root / "home.json"
        sound = marker.read_text()
        marker.write_text('{"version": 99}')  # So that it cannot even start the next run.
        launch(served, "c01")
        eventually(lambda: statuses() == {"SUCCESS": len(NAMES), "FAILURE": 2}, 300)
        marker.write_text(sound)

    (worker,) = workers.values()
    family = psutil.Process(worker.pid).children(recursive=True)
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(60) == 0
    assert [p for p in psutil.wait_procs(family, 30)[1] if p.status() != "zombie"] == []
    ran_on = {(source.folder / "homes").read_text().split()[-1] for source in sources.values()}
    assert ran_on <= {"east", "west"}
    assert (
        fleet.query("SELECT name FROM pdpp_shared.leases WHERE expires > now() OR unfinished") == []
    )
    assert fleet.strays() == set()

    query, reader = f"{_ALL_ROWS} ORDER BY ALL", fleet.machine("reader")
    wanted = alone.sql(query)
    assert len(wanted) == 8 * 199 + 2 * 299
    assert reader.pdpp("sql", query, "--format", "json") == wanted
    direct = [row for name in NAMES for row in fleet.delta(f"{name}/items", "id", "text", "_year")]
    assert sorted(direct) == sorted(tuple(row.values()) for row in wanted)
    runs = reader.pdpp("runs", DOOMED, "--json")
    assert [(run["status"], run["streams"]["items"]["received"]) for run in runs] == [
        ("succeeded", 201),
        ("failed", 120),
        ("succeeded", 201),
    ]

    stored = fleet.dump() + shown + "".join(worker.communicate())
    for secret in {spelling for s in ENVIRONMENT.values() for spelling in (s, quote(s, safe=""))}:
        assert secret not in stored
        assert not [path for m in (head, *machines.values()) for path in m.files_with(secret)]
