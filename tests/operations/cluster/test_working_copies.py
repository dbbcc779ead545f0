"""What one machine does, the others see."""

import hashlib
import hmac
import json
import shutil
import tarfile
import tomllib
import tracemalloc
from datetime import timedelta

import pytest
from starlette.datastructures import Headers

from pdpp_pipeline import api
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.clock import system_clock
from pdpp_pipeline.home.locks import locked
from pdpp_pipeline.operations.cluster.copying import copy_home
from pdpp_pipeline.operations.cluster.errors import ClusterError
from pdpp_pipeline.operations.housekeeping.prune import Retention, prune
from pdpp_pipeline.operations.serving.webhooks import receive
from pdpp_pipeline.runs.actions import reset_cursor
from pdpp_pipeline.store.blobs import BlobStore
from tests.operations.cluster.servers import BUCKET
from tests.store.test_released_homes import HELLO
from tests.support import ROOT, Source, eventually, record, state, stream

pytestmark = pytest.mark.system


def test_a_released_home_is_copied_whole(fleet):
    old = fleet.lone_machine("old")
    shutil.rmtree(old.home.root)
    with tarfile.open(ROOT / "tests" / "data" / "home-v1.tar.gz") as archive:
        archive.extractall(old.folder, filter="data")
    shop = Source(old, "shop")
    tables = [f"shop.items{side}" for side in ("", "__versions", "__tombstones", "__missing")]
    tables += ["shop._rejected", "shop._trace", "chats.messages"]
    before = [old.sql(f"SELECT * FROM {table} ORDER BY ALL") for table in tables]
    fleet.configure(old)
    with pytest.raises(UsageError, match="There is no cluster"):
        old.home.backend.refresh()

    report, said = old.pdpp("cluster", "copy", "--json"), old.stderr
    assert [entry["connection"] for entry in report] == ["chats", "shop"]
    keys = fleet.objects()
    assert [vars(entry) for entry in copy_home(old.home, print)] == report
    assert (fleet.objects(), fleet.strays()) == (keys, set())

    new = fleet.machine("new")
    new.pdpp("traceview", "shop")
    assert [path.name[:11] for path in (new.folder / "traces").iterdir()] == ["shop-000003"]
    seen = new.source(shop)
    assert [new.sql(f"SELECT * FROM {table} ORDER BY ALL") for table in tables] == before
    assert (seen.cursors(), seen.gaps()) == ({"items": {"page": 3}}, shop.gaps())
    assert seen.finding("frozen_years_hold").passed
    assert BlobStore(new.home, "shop").find(HELLO).read_bytes() == b"hello"
    index = "work/chats/index.sqlite"
    assert (new.home.root / index).read_bytes() == (old.home.root / index).read_bytes()
    assert fleet.delta("shop/items", "id") == [("a",), ("b",), ("c",), ("e",)]
    found = new.pdpp("doctor", "--deep", "--json", status=3)
    errors = [(d["connection"], d["check"]) for d in found if d["status"] == "error"]
    assert errors == [("shop", "settings")]  # Its program is not copied, as the copy said.
    assert f"shop needs {old.home.root / 'shop'}" in said

    fleet.write(next(key for key in keys if key.endswith(HELLO)), b"jello")
    with pytest.raises(ClusterError, match="has other bytes than were committed"):
        copy_home(old.home, print)


def test_machines_take_turns(fleet):
    a, b = fleet.first_machine(), fleet.machine("b")
    on_a = a.add().script("""
        start()
        os.chdir(os.environ["PDPP_WORK_DIR"])
        turn = len(os.listdir()) + 1
        open(b"turn \\xff%d" % turn, "w").close()
        send(record(f"k{turn}", text="x"), record("k", "odd\\\\0\\0"), state(turn), done(2))
    """)
    reader = api.Reader(b.home.root)
    for machine in (a, b, a, b):
        machine.source(on_a).sync()
    assert [start["state"] for start in on_a.starts][1:] == [{"items": n} for n in (1, 2, 3)]
    reset_cursor(a.source(on_a).connection, "items")
    on_a.send(record("k1", text="changed"))
    assert len(reader.records("c.items", filters="text=changed").data) == 1
    assert b.source(on_a).cursors() == {}

    for _ in range(2):  # It compacts, and then vacuums.
        prune(b.home, Retention(system_clock() + timedelta(days=30), 0))
    assert len([key for key in fleet.objects("lake/c/items/") if key.endswith("zstd.parquet")]) == 1
    assert not [key for key in fleet.objects() if key.endswith("Z.jsonl") and "-000002-" in key]
    a.pdpp("rebuild", "c")
    assert not list(a.home.traces.glob("c-000002-*Z.jsonl"))
    wanted = [("k1", "changed"), ("k2", "x"), ("k3", "x"), ("k4", "x")]
    assert (fleet.delta("c/items", "id", "text"), fleet.strays()) == (wanted, set())


def test_forgetting_reaches_the_bucket_and_every_copy(fleet):
    a, b = fleet.first_machine(), fleet.machine("b")
    source = a.add(stream(query={"search": {"lexical_fields": ["text"]}}))
    a.home.backend.secrets("c").set("TOKEN", "no-longer-listed")
    source.send(record("gone", text="zanzibar7 marmalade"), record("kept", text="plain"), state(1))
    assert len(api.Reader(b.home.root).search("zanzibar7")) == 1
    holders = [key for key in fleet.objects() if b"zanzibar7" in fleet.read(key)]
    data_files = {key for key in fleet.objects("lake/") if key.endswith(".parquet")}
    assert holders and b.files_with("zanzibar7")

    a.pdpp("forget", "c.items", "gone", "--yes")
    assert fleet.delta("c/items", "id") == [("kept",)]
    assert not [
        key for key in fleet.objects() if key in data_files or b"zanzibar7" in fleet.read(key)
    ]
    assert (b.source(source).keys(), b.files_with("zanzibar7")) == (["kept"], [])
    b.source(source).sync()
    assert a.source(source).keys() == ["kept"]

    b.pdpp("forget", "c", "--yes")
    a.home.backend.refresh()
    assert (fleet.objects(), a.files_with("plain"), list(a.home.lake.iterdir())) == (
        ["cluster.json"],
        [],
        [],
    )
    assert not tomllib.loads(a.home.config.read_text()).get("connections")
    for table in ("runs", "cursors", "files", "secrets", "settings", "manifests"):
        assert fleet.query(f"SELECT * FROM pdpp_shared.{table}") == []


def test_a_large_blob_streams_and_goes_with_its_last_use(fleet):
    a, b = fleet.first_machine(), fleet.machine("b")
    size = 96 * 2**20
    cut_short = {"Bucket": BUCKET, "Key": f"{fleet.name}/objects/one/0-cut-short"}
    fleet.servers.s3.create_multipart_upload(**cut_short)
    tracemalloc.start()
    for name in ("one", "two"):
        with locked(a.home, name):
            digest, _ = BlobStore(a.home, name).put([b"x" * 2**20] * (size >> 20), "items", "k")
    b.home.backend.refresh()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size * 0.75
    assert not fleet.servers.s3.list_multipart_uploads(Bucket=BUCKET).get("Uploads")
    for name, is_left in (("one", True), ("two", False)):
        assert BlobStore(b.home, name).find(digest).stat().st_size == size
        with locked(a.home, name):
            BlobStore(a.home, name).drop_uses(lambda *_: True)
        b.home.backend.refresh()
        assert BlobStore(b.home, "two").path(digest).exists() == is_left
    assert fleet.objects() == ["cluster.json"]


def test_a_secret_and_a_code_cross_machines(fleet):
    a, b = fleet.first_machine(), fleet.machine("b")
    schema = {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]}
    keys = {"runtime_requirements": {"environment_variables": ["PDPP_CLUSTER_KEY"]}}
    source = a.add(top=keys).script(f"""
        start()
        send({{"type": "INTERACTION", "request_id": "r", "kind": "otp", "message": "The code?",
              "schema": {schema}}})
        seen = hear()["data"]["code"] + os.environ["TOKEN"] + os.environ.get("PDPP_CLUSTER_KEY", "")
        send(record("k", text=seen[::-1]), done(1))
    """)
    b.pdpp("secret", "set", "c", "TOKEN", stdin="tok-91f3a7c2")
    run = fleet.start(a, "sync", "c")
    eventually(lambda: fleet.query("SELECT 1 FROM pdpp_shared.prompts") or run.poll() is not None)
    assert b.pdpp("status", "--json")[0]["state"] == "waiting"
    assert "Another machine is working on c" in b.pdpp("sync", "c", status=1) + b.stderr
    b.pdpp("answer", "c", "code=otp-48151623")
    assert run.wait() == 0, run.communicate()
    assert b.source(source).rows("text") == [{"text": "otp-48151623tok-91f3a7c2"[::-1]}]
    assert (
        fleet.query("SELECT 1 FROM pdpp_shared.prompts UNION SELECT 1 FROM pdpp_shared.answers")
        == []
    )
    stored = fleet.dump() + repr([fleet.read(key) for key in fleet.objects()])
    for secret in ("otp-48151623", "tok-91f3a7c2"):
        assert secret not in stored and not a.files_with(secret) + b.files_with(secret)


def test_settings_and_manifests_are_merged(fleet, capsys):
    a, b = fleet.first_machine(), fleet.machine("b", lease_seconds=30)
    one, two = a.add(name="one"), a.add(name="two")
    b.home.backend.refresh()

    def edit(machine, name, line):
        heading, path = f"[connections.{name}]\n", machine.home.config
        path.write_text(path.read_text().replace(heading, f"{heading}{line}\n"))

    edit(a, "one", "idle_timeout = 11")
    edit(b, "two", "idle_timeout = 22")
    a.home.config.write_text(f"keep_days = 3\n{a.home.config.read_text()}")
    a.home.backend.refresh()
    assert [b.source(s).connection.settings.idle_timeout for s in (one, two)] == [11, 22]
    document = tomllib.loads(b.home.config.read_text())
    assert (document["keep_days"], document["cluster"]["lease_seconds"]) == (3, 30)

    edit(a, "one", "run_timeout = 5")
    edit(b, "one", "run_timeout = 6")
    assert [m.source(one).connection.settings.run_timeout for m in (a, b)] == [5, 5]
    assert "Another machine changed connections.one first" in capsys.readouterr().err
    assert "run_timeout = 6" in (b.home.cluster / "refused.toml").read_text()

    b.home.config.unlink()
    assert fleet.configure(b).source(two).connection.settings.idle_timeout == 22

    one.declare(stream(), stream("more"))
    a.home.backend.refresh()
    shutil.rmtree(one.folder)
    assert list(b.source(one).connection.streams) == ["items", "more"]


def test_a_delivery_waits_for_any_machine(fleet):
    a, b = fleet.first_machine(), fleet.machine("b")
    webhook = {"secret": "HOOK", "signature_header": "x-signature"}
    a.add(top={"webhook": webhook}).configure(secrets=["HOOK"])
    a.home.backend.secrets("c").set("HOOK", "signing-secret")
    body = json.dumps({"note": "quokka"}).encode()
    signature = hmac.new(b"signing-secret", body, hashlib.sha256).hexdigest()
    sent = [receive(a.home, "c", Headers({"x-signature": s}), body)[0] for s in [signature, ""] * 2]
    assert sent == [202, 401, 202, 401]
    inbox = b.home.backend.inbox("c")
    assert ([d["body"] for d in inbox.take()], inbox.refused) == ([body.decode()], 2)
    assert "quokka" not in fleet.dump()
    inbox.remove(inbox.take())
    assert a.home.backend.inbox("c").waiting() == []
