"""`pdpp verify` on programs and built-in connectors, trust, and `pdpp review`."""

import json
import os
import pty
import shlex
import subprocess

import pytest

from pdpp_pipeline.authoring.conformance.bundle import find_bundle
from pdpp_pipeline.authoring.conformance.subject import Target
from pdpp_pipeline.authoring.conformance.verify import Effort, verify
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings.adding import add_connection
from pdpp_pipeline.home.settings.connection import built_in_keys
from pdpp_pipeline.runs.request import RunRequest
from pdpp_pipeline.runs.sync import sync
from pdpp_pipeline.store.trust import Trust, trust_of
from tests.authoring.zoo import COMMAND, Animal
from tests.support import program

SIGN_IN = {"credentials_schema": {"properties": {"TOKEN": {"format": "password"}}}}


@pytest.fixture(autouse=True)
def traces_stay_in_the_test(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))


def rules(report):
    return {r.rule: r.status for category in report.categories.values() for r in category.rules}


def verify_script(bench, code, values=None, env=None, effort=None, **top):
    source = bench.add(top=top).script(code)
    command = source.connection.command
    target = Target(
        source.folder / "manifest.json", source.folder, command, values or {}, env or {}
    )
    return verify(bench.home, target, effort, keep_traces=True)


def test_a_program_is_judged_as_far_as_running_it_shows(bench):
    folder = Animal().build(bench.folder / "notes")
    how = ["--manifest", "notes/manifest.json", "--command", shlex.join(COMMAND), "--cwd", "notes"]
    how += ["--set", "path=notes/before/notes.json"]
    report = bench.pdpp("verify", *how, "--json")
    assert {name: category["status"] for name, category in report["categories"].items()} == {
        "wire": "passed",
        "incremental": "passed",
        "verifier": "not_shown",
        "completeness": "passed",
    }
    assert report["tier"] == "generated/private"
    assert report["guarantees"]["incrementally_correct"] == "not_shown"  # It has no after.

    table = {"manifest": str(folder / "manifest.json"), "command": COMMAND, "cwd": str(folder)}
    connection, _ = add_connection(bench.home, "notes", table, {}, {})
    assert trust_of(connection).protocol_conformant == "passed"
    Animal(old=", emitted_at=stamp").build(folder)
    assert trust_of(connection).protocol_conformant == "void"
    assert "FAILED messages_valid" in bench.pdpp("verify", *how, status=1)
    assert "fails verify in wire" in trust_of(connection).summary
    bench.pdpp("verify", "--manifest", "notes/manifest.json", status=2)


def test_a_connector_gets_no_address_or_secret_of_the_owners(bench, monkeypatch):
    monkeypatch.setenv("TOKEN", "the-owners-own")
    options = {"base_url": {"default": "https://api.invalid"}, "imap_port": {"default": 993}}
    options["imap_host"] = {"default": "mail.invalid"}
    report = verify_script(
        bench,
        """
        given = hear()["connector_options"]
        token = os.environ.get("TOKEN", "")[:7]
        print(json.dumps([given, token, os.environ["HOME"]]), file=sys.stderr)
        send(done(0))
        """,
        options_schema={"properties": options},
        **SIGN_IN,
    )
    given, token, home = json.loads(min(bench.folder.glob("*/001*.stderr")).read_text())
    assert given["base_url"] == f"http://127.0.0.1:{given['imap_port']}"
    assert (given["imap_host"], token) == ("127.0.0.1", "planted")
    assert home != os.environ["HOME"]
    assert rules(report)["keys_stable"] == "not_shown"  # It sent nothing, which shows nothing.
    assert report.categories["completeness"].status == "not_shown"


@pytest.mark.parametrize(
    "given", [{"values": {"base_url": "https://api.invalid"}}, {"env": {"A": "http://b.invalid"}}]
)
def test_an_address_off_this_machine_is_refused_before_any_run(bench, given):
    schema = {"properties": {"base_url": {}}}
    with pytest.raises(UsageError, match="not on loopback"):
        verify_script(bench, "start()", options_schema=schema, **given)
    assert not (bench.folder / "c" / "starts.jsonl").exists()


@pytest.mark.parametrize(("records", "status"), [(0, "passed"), (1, "failed")])
def test_a_programs_login_is_refused_at_its_base_url(bench, records, status):
    report = verify_script(
        bench,
        f"""
        import socket
        port = int(hear()["connector_options"]["base_url"].rpartition(":")[2])
        link = socket.create_connection(("127.0.0.1", port))
        link.sendall(b"GET /me HTTP/1.0\\r\\n\\r\\n")
        assert b"401" in link.recv(100)
        send(*[record("a")] * {records}, done({records}, "failed"))
        sys.exit(1)
        """,
        options_schema={"properties": {"base_url": {}}},
        **SIGN_IN,
    )
    assert report.categories["verifier"].status == status


def test_a_program_that_admits_a_failed_login_may_not_go_on(bench):
    code = """
        hear()
        send({"type": "SKIP_RESULT", "reason": "auth_failed"}, record("a"), done(1))
        """
    schema = {"properties": {"token": {"writeOnly": True}}, "required": ["token"]}
    found = rules(verify_script(bench, code, options_schema=schema))
    assert found["stops_when_refused"] == found["stops_without_credentials"] == "failed"


def test_a_hang_is_a_finding(bench):
    report = verify_script(bench, "time.sleep(600)", effort=Effort(timeout=0.3))
    assert any("did not end" in f.message for f in report.categories["wire"].findings)


def test_states_that_were_not_tried_are_no_pass(bench):
    target = Target.of_bundle(Animal().build(bench.folder / "notes"))
    report = verify(bench.home, target, Effort(resumes=2))
    assert report.categories["incremental"].status == "not_shown"


def review_at_a_terminal(bench, name, typed):
    ours, theirs = pty.openpty()
    process = bench.start("review", name, stdin=theirs, stdout=theirs, stderr=subprocess.STDOUT)
    os.close(theirs)
    shown = b""
    with os.fdopen(ours, "r+b", buffering=0) as terminal:
        terminal.write(typed.encode())
        try:
            while chunk := terminal.read(4096):
                shown += chunk
        except OSError:  # It has ended.
            pass
    assert process.wait() == 0, shown
    return shown.decode()


def test_only_a_person_raises_the_tier_and_a_change_voids_it(bench):
    folder = Animal().build(bench.folder / "notes")
    values = {"path": str(folder / "after" / "notes.json")}
    connection, _ = add_connection(bench.home, "notes", {"connector": str(folder)}, values, {})
    assert trust_of(connection) == Trust()
    verify(bench.home, Target.of_bundle(folder))
    assert trust_of(connection) == Trust("generated/private", "passed", "passed", "unchecked")

    assert '"A note"' in bench.pdpp("review", folder, stdin="yes\nAda\n\n", status=2)
    bench.pdpp("review", "notes", "--published-at", "https://code.invalid/notes", status=2)
    assert trust_of(connection).tier == "generated/private"

    sync(connection, RunRequest())
    assert "notes: 4 rows" in review_at_a_terminal(bench, "notes", "yes\nAda\n\n")
    assert trust_of(connection) == Trust("reviewed/private", *["passed"] * 3, reviewer="Ada")
    bench.pdpp("review", "notes", "--published-at", "https://code.invalid/notes")
    assert (trust_of(connection).tier, trust_of(connection).private_schema) == ("published", False)

    (folder / "connector.py").touch()
    (folder / "__pycache__").mkdir()
    (folder / "__pycache__" / "a.pyc").touch()
    assert trust_of(connection).tier == "published"
    (folder / "before" / "notes.json").write_text("[]")
    assert trust_of(connection) == Trust("generated/private", "void", "void", "void")

    for path in (bench.home.root / "trust").iterdir():
        path.write_text("{")
    assert trust_of(connection) == Trust()
    (folder / "manifest.json").unlink()
    assert trust_of(connection) == Trust()


@pytest.mark.system
@pytest.mark.parametrize("key", built_in_keys())
def test_a_built_in_connector_passes(bench, key):
    if key == "gmail":
        program("openssl")
    bundle = find_bundle(key)
    report = verify(bench.home, Target.of_bundle(bundle.folder))
    assert [finding for c in report.categories.values() for finding in c.findings] == []
    has_login = key not in ("claude_code", "codex")
    assert [c.status for c in report.categories.values()] == [
        *("passed", "passed"),
        *("passed" if has_login else "not_shown", "passed"),
    ]
    assert rules(report)["bundle_described"] == "passed"
    assert report.tier == "published"
    assert list(report.guarantees.values()) == ["passed", "passed", "unchecked"]
