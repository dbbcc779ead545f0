"""Which files are a bank's, and of which account. The sync's own readers and rules decide."""

import io
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

import msgspec

from ..archives import Entry
from ..errors import Failure, InputError
from ..index import open_index
from ..recognition import Recogniser, Sign
from ..run import Run
from ..sources import Source
from ..wire import Wire
from .accounts import Account, group_accounts, label_around
from .documents import Document, Label
from .fetched import FetchedStore, Read
from .files import BankFile
from .overlap import Footprint
from .shelf import SCHEMA, DocumentStore

_FOLDERS_ASKED = 3
_ANSWER = r"((checking|savings|money-market|credit-card)-)?[0-9]{4}"
_FOLDER_KINDS = ("checking", "savings", "money_market", "credit_card")


def bank_recogniser(
    manifest: Path,
    is_own: Callable[[BankFile], bool],
    read: Read,
    *,
    promising: str,
    digits_in_name: Callable[[str], str | None] = lambda _: None,
) -> Recogniser:
    """`is_own` must be quick, and stricter than `read`, which trusts the owner's choice."""
    files = _BankFiles(manifest, is_own, read, digits_in_name)
    return Recogniser(files.look, promising, reconsider=files.place_loose_files)


class _BankFiles:
    def __init__(
        self,
        manifest: Path,
        is_own: Callable[[BankFile], bool],
        read: Read,
        digits_in_name: Callable[[str], str | None],
    ) -> None:
        self._manifest, self._is_own, self._read = manifest, is_own, read
        self._digits_in_name = digits_in_name
        self._named: list[Document] = []
        self._loose: dict[Path, tuple[Sign, Document]] = {}

    @cached_property
    def _run(self) -> Run:
        """One that nobody listens to, in a working folder that goes when the process ends."""
        self._scratch = tempfile.TemporaryDirectory(prefix="pdpp-work-")
        start = {"scope": {"streams": [{"name": "accounts"}]}, "connector_options": {"path": "-"}}
        declared = msgspec.json.decode(self._manifest.read_bytes())
        return Run(declared, start, Wire(io.BytesIO()), io.BytesIO(), Path(self._scratch.name))

    def look(self, entry: Entry) -> Sign | None:
        with ExitStack() as cleanup:
            file = BankFile(self._run, Source(self._run, entry.name, []), entry, cleanup)
            if not self._is_own(file):
                return None
            bank = self._run.manifest["display_name"]
            sign = Sign(what=f"{bank} {'statement' if file.is_pdf else 'transactions'}")
            try:
                documents = self._read(file)
            except InputError as error:
                if error.code != "ambiguous_dates":  # An option of the connection may settle it.
                    raise
                return sign
            for document in documents or ():
                document.digest, document.place = file.digest, entry.name
                self._label(entry, document, sign)
        return sign if documents else None

    def _label(self, entry: Entry, document: Document, sign: Sign) -> None:
        if not document.label.last_four:
            around = Label(self._digits_in_name(entry.base_name))
            if not around.last_four and (folder := _naming_folder(entry)):
                around = label_around([folder.name], None)
                # The sync sees the folders within an archive by itself.
                sign.folder = folder.name if entry.path or folder.is_dir() else None
            kind = around.kind or document.label.kind
            document.label = msgspec.structs.replace(around, kind=kind)
        if document.label.last_four:
            sign.keys.setdefault("accounts", []).append(document.label.last_four)
            sign.account_name = ", ".join(dict.fromkeys(sign.keys["accounts"]))
        if not document.label.is_loose:
            self._named.append(document)
        elif entry.path:
            self._loose[entry.path] = (_asking(sign, document), document)

    def place_loose_files(self, work_dirs: list[Path]) -> Iterator[tuple[Path, Sign]]:
        """A file that nothing names is of the account whose rows it repeats."""
        if not self._loose:
            return
        stored = [document for folder in work_dirs for document in self._stored(folder)]
        loose = [document for _, document in self._loose.values()]
        accounts = group_accounts([*self._named, *stored, *loose], {})
        for path, (sign, document) in self._loose.items():
            account = next(a for a in accounts if any(d is document for d in a.documents))
            if account.is_unnamed:
                rivals = [a for a in accounts if not a.is_unnamed and account.may_be(a)]
                sign.choices = [_folder_of(rival) for rival in rivals if rival.last_four]
                sign.can_wait = not rivals and _is_one_account(document, account)
            else:
                sign.question, sign.folder = None, _folder_of(account)
                sign.keys["accounts"] = [account.id]
            yield path, sign

    def _stored(self, work_dir: Path) -> list[Document]:
        """From a copy of the index, since a sync may be writing to it."""
        with suppress(OSError, Failure):
            shutil.copy(work_dir / "index.sqlite", self._run.work_dir)
            with open_index(self._run, SCHEMA) as index:
                store = DocumentStore(index)
                exported = [d for file in store.files(set()) for d in store.documents(file)]
                return [*exported, *FetchedStore(index, self._read).documents()]
        return []


def _naming_folder(entry: Entry) -> Path | None:
    """The nearest that surely names an account. Most folders in Downloads mean nothing."""
    for folder in Path(entry.name).parents[:_FOLDERS_ASKED]:
        label = label_around([folder.name], None)
        if (label.kind or label.last_four) and not label.doubtful:
            return folder
    return None


def _asking(sign: Sign, document: Document) -> Sign:
    days = f", {document.window.first} to {document.window.last}" if document.window else ""
    sign.question = (
        f"Nothing in it names its account ({document.count():,} rows{days}). Give the account's"
        " type and last four digits, such as checking-1234, savings-1234 or credit-card-1234."
    )
    sign.answer_pattern = _ANSWER
    return sign


def _is_one_account(document: Document, unnamed: Account) -> bool:
    """All the files that nothing names would be merged."""
    own = Footprint([document])
    others = [other for other in unnamed.documents if other.digest != document.digest]
    return all(own.repeats(Footprint([other])) for other in others)


def _folder_of(account: Account) -> str:
    kind = f"{account.kind}-".replace("_", "-") if account.kind in _FOLDER_KINDS else ""
    return f"{kind}{account.last_four}" if account.last_four else account.name.replace("/", "-")
