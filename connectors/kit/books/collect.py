"""One run: shelve the new files, derive every account from all files seen, send what changed."""

import hashlib
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import msgspec

from ..errors import Failure, InputError
from ..index import open_index
from ..rows import Rows
from ..run import Run
from ..sources import Source, read_sources
from ..times import parse_instant
from ..wire import Total, encode
from .accounts import Account, group_accounts, label_around
from .book import Book, Gap
from .documents import Document, Label
from .files import BankFile
from .shelf import SCHEMA, Shelf, ShelvedFile

_GROUND = "the accounts' history"

Read = Callable[[BankFile], list[Document] | None]
Keep = Callable[[Book], None]


class _Findings(msgspec.Struct):
    gaps: list[Gap] = []
    notes: list[str] = []


def collect_books(
    run: Run,
    read: Read,
    keep: Keep,
    *,
    expected: str,
    digits_in_name: Callable[[str], str | None] = lambda _: None,
) -> None:
    """`read` gives a file's documents, or None if it is not the bank's. `keep` fills a book."""
    for typed in run.options["balances"]:
        if not parse_instant(typed["date"]):
            raise Failure("option_invalid", "A date in `balances` does not exist. Correct it.")
    with open_index(run, SCHEMA) as index:
        shelf, rows = Shelf(index), Rows(index)
        on_disk = read_sources(
            index,
            run.options["path"],
            lambda source: _shelve(run, shelf, source, read, digits_in_name),
            expected=expected,
        )
        files = shelf.files(on_disk)
        if run.options["forget_removed_files"] and not run.failures:
            files = [file for file in files if file.present]

        signature = hashlib.sha256(encode([run.manifest["version"], run.options, files]))
        if stored := shelf.result(signature.hexdigest()):
            findings = msgspec.json.decode(stored, type=_Findings)
        else:
            documents = [document for file in files for document in shelf.documents(file)]
            accounts = group_accounts(documents, run.options["account_aliases"])
            findings = _derive(run, rows, accounts, keep)
            shelf.store_result(signature.hexdigest(), encode(findings))

        for note in findings.notes:
            run.progress(note)
        for gap in findings.gaps:
            run.skip(
                "transactions",
                gap.reason,
                gap.message,
                ground=_GROUND,
                locator=gap.locator,
                time_range=gap.time_range,
            )
        for ground in (_GROUND, *shelf.withdrawn(on_disk)):
            run.covered(ground)
        rows.publish()


def _shelve(
    run: Run, shelf: Shelf, source: Source, read: Read, digits_in_name: Callable[[str], str | None]
) -> bool:
    is_kept_copy = source.files[0].path.is_relative_to(run.work_dir)
    shelf.begin(source.name)
    recognised = False
    for entry in source.entries():
        with ExitStack() as cleanup:
            file = BankFile(run, source, entry, cleanup)
            try:
                documents = read(file)
            except InputError as error:
                source.problem(error)
                continue
            if documents is None:
                continue
            label = _surroundings(file, digits_in_name(entry.base_name))
            shelved = ShelvedFile(file.digest, file.name, label, present=True)
            shelf.add(source.name, shelved, documents, keep_label=is_kept_copy)
        recognised = True
        count = sum(document.count() for document in documents)
        run.progress(f"{file.name}: {count} transactions read, {file.rejected} rejected")
    shelf.note_fault(source.name, bool(source.problems))
    return recognised


def _surroundings(file: BankFile, digits: str | None) -> Label:
    folders = file.name.split("/")[:-1]
    root = Path(file.run.options["path"]).expanduser()
    if root.is_file():
        folders.insert(0, root.absolute().parent.name)
    label = label_around(folders, file.run.options.get("account"))
    if digits and (label.last_four != digits or label.doubtful):
        return Label(digits)
    return label


def _derive(run: Run, rows: Rows, accounts: list[Account], keep: Keep) -> _Findings:
    findings = _Findings()
    totals: list[Total] = []
    ids = {account.id for account in accounts}
    for stream in run.streams:
        for family in sorted(rows.families(stream) - ids):
            rows.replace(stream, family, ())
    for count, account in enumerate(accounts, 1):
        run.progress("Merging the files of each account", count=count, total=len(accounts))
        book = Book(account, run.options)
        keep(book)
        for stream in run.streams:
            rows.replace(stream, account.id, book.rows.get(stream, ()))
        totals += book.totals
        findings.gaps += book.gaps
        findings.notes += [note for note in book.notes if note not in findings.notes]
        findings.notes += _warnings(account)
    if any(typed["account"] not in ids for typed in run.options["balances"]):
        findings.notes.append("Warning: `balances` names an account that is not in `accounts`.")
    rows.replace_totals(totals)
    return findings


def _warnings(account: Account) -> list[str]:
    loose = [d.place for d in account.documents if not (d.label.last_four or d.label.name)]
    if not loose:
        return []
    taken = "the account whose rows they repeat" if account.last_four else "one unnamed account"
    return [
        f"Warning: nothing names the account of {len(loose)} file(s), such as {loose[0]}, so they "
        f"count as {taken}. Move them to a folder such as checking-1234, or set `account`."
    ]
