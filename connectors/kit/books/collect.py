"""One run: store the new files, derive every account from all files seen, send what changed."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import msgspec

from ..browser import Site, exports_optional
from ..errors import Failure, InputError
from ..files import root_name
from ..imports import imported_names
from ..index import open_index
from ..rows import Rows
from ..run import Run
from ..shapes import Unknown
from ..sources import Source, read_sources
from ..tables import report_cell
from ..times import parse_instant
from ..unrecognised import Reading
from ..wire import Total, encode
from .accounts import group_accounts, label_around
from .book import Book, Gap
from .documents import Document, Label
from .fetched import FetchedStore, Read
from .files import BankFile
from .forgotten import Forgotten
from .shelf import SCHEMA, DocumentStore, StoredFile
from .visit import NO_ACCOUNT, Steps, Visit

_GROUND = "the accounts' history"

Keep = Callable[[Book], None]


class _Findings(msgspec.Struct):
    gaps: list[Gap] = []
    notes: list[str] = []
    forgotten: int = 0


def collect_books(
    run: Run,
    read: Read,
    keep: Keep,
    *,
    expected: str,
    digits_in_name: Callable[[str], str | None] = lambda _: None,
    live: tuple[Site, Steps] | None = None,
) -> None:
    """`read` gives a file's documents, or None if it is not the bank's. `keep` fills a book.

    `live` is the bank's site and what to do there, for a connection that has that option set.
    """
    for typed in run.options["balances"]:
        if not parse_instant(typed["date"]):
            raise Failure("option_invalid", "A date in `balances` does not exist. Correct it.")
    with open_index(run, SCHEMA) as index:
        store, rows = DocumentStore(index), Rows(index)
        with exports_optional(run):
            on_disk = read_sources(
                index,
                run.options.get("path"),
                lambda source: _store_files(run, store, source, read, digits_in_name),
                expected=expected,
            )
        files = all_files = store.files(on_disk | imported_names(run.work_dir))
        if run.options["forget_removed_files"] and not run.failures:
            files = [file for file in files if file.present]

        fetched = FetchedStore(index, read)
        fetched.read_again()

        def documents_of(files: list[StoredFile]) -> list[Document]:
            return [d for file in files for d in store.documents(file)] + fetched.documents()

        if live and run.options.get("live"):
            was_inside = Visit(index, fetched, documents_of(files)).make(*live)
            if not (was_inside or on_disk):
                return

        inputs = [run.manifest["version"], run.options, files, fetched.latest, run.forgotten]
        signature = hashlib.sha256(encode(inputs))
        if stored := store.result(signature.hexdigest()):
            findings = msgspec.json.decode(stored, type=_Findings)
        else:
            forgotten = Forgotten(index, rows.families("accounts"))
            if forgotten.digests and files != all_files:
                # A removed file may be the one that gave a forgotten row its id.
                for book in _books(run, documents_of(all_files), keep, forgotten):
                    for transaction in book.forgotten:
                        forgotten.extend(transaction)
            books = _books(run, documents_of(files), keep, forgotten)
            findings = _store_books(run, rows, books, index.unrecognised.reading(_GROUND))
            store.store_result(signature.hexdigest(), encode(findings))

        run.left_out("transactions", "forgotten", findings.forgotten)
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
        for ground in (_GROUND, *store.withdrawn(on_disk)):
            run.covered(ground)
        rows.publish()


def _store_files(
    run: Run,
    store: DocumentStore,
    source: Source,
    read: Read,
    digits_in_name: Callable[[str], str | None],
) -> bool:
    is_kept_copy = source.files[0].path.is_relative_to(run.work_dir)
    store.begin(source.name)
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
                if not file.is_left_out:
                    source.unrecognised.name_file(entry.name, source.name)
                continue
            if documents:
                documents[0].unread += file.unread
            label = _surroundings(file, digits_in_name(entry.base_name))
            stored = StoredFile(file.digest, file.name, label, present=True)
            store.add(source.name, stored, documents, keep_label=is_kept_copy)
        recognised = True
        count = sum(document.count() for document in documents)
        run.progress(f"{file.name}: {count} transactions read, {file.rejected} rejected")
    store.note_fault(source.name, bool(source.problems))
    return recognised


def _surroundings(file: BankFile, digits: str | None) -> Label:
    folders = file.name.split("/")[:-1]
    root = Path(file.run.options.get("path") or "").expanduser()
    if root.is_file() and file.name.partition("/")[0] == root_name(root):
        folders.insert(0, root.absolute().parent.name)
    label = label_around(folders, file.run.options.get("account"))
    if digits and (label.last_four != digits or label.doubtful):
        return Label(digits)
    return label


def _books(run: Run, documents: list[Document], keep: Keep, forgotten: Forgotten) -> Iterator[Book]:
    accounts = group_accounts(documents, run.options["account_aliases"])
    for count, account in enumerate(accounts, 1):
        run.progress("Merging the files of each account", count=count, total=len(accounts))
        others = [other for other in accounts if other is not account]
        book = Book(account, run.options, others, forgotten)
        keep(book)
        _report_loose_files(book)
        yield book


def _store_books(run: Run, rows: Rows, books: Iterator[Book], unrecognised: Reading) -> _Findings:
    findings = _Findings()
    totals: list[Total] = []
    ids = set()
    for book in books:
        ids.add(book.account.id)
        for stream in run.streams:
            rows.replace(stream, book.account.id, book.rows.pop(stream, ()))
        for part, key in book.parts:
            unrecognised.file = part.file
            owner = ("transactions", {"id": key} if key else {})
            report_cell(unrecognised, Unknown(part.path, part.value), part.place, owner)
        totals += book.lake_totals()
        findings.gaps += book.gaps
        findings.notes += [note for note in book.notes if note not in findings.notes]
        findings.forgotten += len(book.forgotten)
    for stream in run.streams:
        for family in sorted(rows.families(stream) - ids - {NO_ACCOUNT}):
            rows.replace(stream, family, ())
    if any(typed["account"] not in ids for typed in run.options["balances"]):
        findings.notes.append("Warning: `balances` names an account that is not in `accounts`.")
    rows.replace_totals(totals)
    return findings


def _report_loose_files(book: Book) -> None:
    account = book.account
    loose = [document for document in account.documents if document.label.is_loose]
    if not loose:
        return
    advice = "to a folder such as checking-1234, or set `account`."
    taken = "one unnamed account" if account.is_unnamed else "the account whose rows they repeat"
    book.notes.append(
        f"Warning: nothing names the account of {len(loose)} file(s), such as {loose[0].place}, "
        f"so they count as {taken}. Move them {advice}"
    )
    if account.is_unnamed and any(not o.is_unnamed and account.may_be(o) for o in book.others):
        reported = {gap.locator for gap in book.gaps}
        for document in loose:
            message = (
                f"{document.place}: nothing ties this file to an account, so its rows are in the "
                f"account {account.id}. If they are a known account's, they are missing there "
                f"and may be counted twice. Move it {advice}"
            )
            if document.count() and book.locator(document.place) not in reported:
                book.gap("account_unknown", message, document.window, document.place)
