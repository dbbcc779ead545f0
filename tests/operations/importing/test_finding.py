"""What an import finds in a folder, and what it passes over."""

import gzip
import json
import os
import sys
import zipfile

import pytest

from pdpp_pipeline.errors import UsageError
from tests.connectors.bank_files import pdf
from tests.connectors.harness import tar_bytes, write, zip_bytes
from tests.operations.importing.conftest import fixture
from tests.support import manifest, shared, stream

CHATGPT = fixture("chatgpt/classic-2025.zip")
MBOX = fixture("gmail/takeout.mbox")
STATEMENT = fixture("usaa/healthy/checking-4321/statement-2025-01.pdf")
CHASE_CSV = fixture("chase/healthy/checking/Chase5678_Activity_20250203.CSV")
OTHER_BANK = "Trans. Date,Post Date,Description,Amount,Category\n01/02/2024,01/03/2024,A,3.00,B\n"
MINT = "Date,Description,Original Description,Amount,Transaction Type\n1/2/2024,A,A,3.00,debit\n"


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist() if name[-1] != "/"}


def encrypted(content):
    """Only the flag says so, which is all that a reader looks at."""
    at = content.index(b"PK\x01\x02") + 8
    return content[:at] + b"\x01" + content[at + 1 :]


def test_exports_are_found_by_content_and_all_else_is_passed_over_by_name(downloads):
    odd_name = os.fsdecode(b"caf\xe9.bin")
    downloads.put(
        {
            "a": CHATGPT,
            "a (1)": CHATGPT,
            odd_name: gzip.compress(MBOX.read_bytes()),
            "c.dat": zip_bytes({"inner.zip": fixture("slack/export.zip").read_bytes()}),
            "d.txt": STATEMENT,
            "e.txt": fixture("chase/healthy/card/Chase1234_Activity_20250115.qfx"),
            "f.txt": CHASE_CSV.read_text().encode("utf-16"),
            "Your Orders": fixture("amazon/layout-b/Your Orders"),
            "backup/claude": fixture("claude_code/healthy/claude-home"),
            "backup/codex": fixture("codex/healthy/codex-home"),
            "broken.zip": CHATGPT.read_bytes()[:2000],
            "locked.zip": encrypted(zip_bytes({"conversations.json": "[]"})),
            "export.zip.crdownload": CHATGPT,
            "empty.csv": "",
            "other bank.csv": OTHER_BANK,
            "mint.csv": MINT,
            "invoice.pdf": pdf(["Balance due"]),
            "damaged.pdf": b"%PDF-1.4 and no more",
            "api.json": {"mapping": {"a": "b"}, "created_at": 1},
            "0001-fix.patch": f"From {'a' * 40} Mon Sep 17 00:00:00 2001\nFrom: a@b.example\n\nx\n",
            "card.vcf": "BEGIN:VCARD\nFN:A\nEND:VCARD\n",
            "claude/conversations.json": fixture("chatgpt/bad/not-chatgpt/conversations.json"),
        }
    )
    (downloads.folder / "loop").symlink_to("loop")
    (downloads.folder / "up").symlink_to("..")
    os.mkfifo(downloads.folder / "pipe")

    assert downloads.run(dry_run=True) == {
        "a": ("new", "chatgpt"),
        "a (1)": ("copy", "chatgpt"),
        odd_name: ("new", "gmail"),
        "c.dat": ("new", "slack"),
        "d.txt": ("new", "usaa"),
        "e.txt": ("new", "chase"),
        "f.txt": ("new", "chase"),
        "Your Orders": ("new", "amazon"),
        "backup/claude": ("new", "claude_code"),
        "backup/codex": ("new", "codex"),
    }
    reasons = {n: why for n, why in downloads.passed_over.items() if not n.startswith("backup/")}
    unknown = ["other bank.csv", "mint.csv", "invoice.pdf", "damaged.pdf", "api.json", "card.vcf"]
    expected = {
        **dict.fromkeys([*unknown, "0001-fix.patch"], "no connector knows it"),
        "broken.zip": "cut off",
        "locked.zip": "password",
        "export.zip.crdownload": "has not finished",
        "empty.csv": "empty",
        "claude/conversations.json": "Claude.ai",
        "loop": "cannot be read",
        "up": "link to a folder",
        "pipe": "no ordinary file",
    }
    assert reasons.keys() == expected.keys()
    assert [name for name, words in expected.items() if words not in reasons[name]] == []
    assert not downloads.bench.home.config.exists()


def test_the_public_files_are_sorted_among_the_connectors(downloads):
    public = shared("public").resolve()
    found = downloads.run(public, dry_run=True)
    into = {os.path.relpath(path, public): name for path, (_, name) in found.items()}
    assert all(name.startswith(path.partition("/")[0]) for path, name in into.items())
    assert len(into) == 14
    assert "Google Group" in downloads.passed_over[f"{public}/gmail/mboxshell/google_groups.mbox"]


def test_an_export_unpacked_among_other_files_takes_only_its_own(downloads):
    downloads.only("chatgpt")
    downloads.put(members_of(CHATGPT) | {"diary.txt": "Nobody may read this."})
    assert downloads.run() == {str(downloads.folder): ("new", "chatgpt")}
    assert list(downloads.passed_over) == ["diary.txt"]
    assert downloads.count("chatgpt.messages") == 23
    assert downloads.count("chatgpt.attachments WHERE blob_ref IS NOT NULL") == 1
    assert downloads.bench.files_with("Nobody may read") == []


def test_a_large_archive_is_read_to_its_end_only_if_it_is_promising_or_named(downloads):
    downloads.only("gmail")
    filler = {f"{number}.txt": "x" for number in range(250)}
    downloads.put(
        {
            "plain.zip": zip_bytes(filler | {"last": MBOX.read_bytes()}),
            "big.tgz": tar_bytes({"Takeout/Keep/a": bytes(20 << 20), "z": MBOX.read_bytes()}),
        }
    )
    assert downloads.run(dry_run=True) == {"big.tgz": ("new", "gmail")}
    assert "Name it" in downloads.passed_over["plain.zip"]
    assert downloads.run("plain.zip", dry_run=True) == {"plain.zip": ("new", "gmail")}


BUNDLE = """
import json, os, sys
for path in json.load(sys.stdin)["files"]:
    if path.endswith("fatal"):
        os._exit(9)
    print(json.dumps({"path": path, "what": "notes" * path.endswith("ours")}), flush=True)
"""


def test_a_bundle_that_dies_on_one_file_is_asked_about_the_rest(downloads, tmp_path):
    downloads.only()
    declared = manifest(stream(), connector_key="my-notes", command=[sys.executable, "c.py"])
    bundle = write(tmp_path / "b", {"manifest.json": declared, "c.py": BUNDLE})
    downloads.put({"a fatal": "x", "b ours": "y"})
    with pytest.raises(UsageError, match="no x_pdpp_import"):
        downloads.run(connectors=[bundle])

    (bundle / "manifest.json").write_text(json.dumps(declared | {"x_pdpp_import": {}}))
    assert downloads.run(connectors=[bundle], dry_run=True) == {"b ours": ("new", "my_notes")}
    assert "could not finish" in downloads.passed_over["a fatal"]

    (bundle / "c.py").write_text("import no_such_module")
    assert downloads.run(connectors=[bundle]) == {}
    assert "no_such_module" in downloads.last.notes[0]
