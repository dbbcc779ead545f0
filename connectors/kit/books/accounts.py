"""Which account each document belongs to."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from msgspec.structs import replace

from .documents import Document, Kind, Label
from .overlap import Footprint

_DIGITS = re.compile(r"(?:^|[^0-9A-Za-z]|[Xx]|checking|savings|card)([0-9]{4})\)?$", re.IGNORECASE)
_YEAR = re.compile(r"(19|20)[0-9]{2}")
_KIND_WORDS: dict[Kind, str] = {
    "checking": "checking",
    "savings": "savings?",
    "money_market": "money.?market",
    "credit_card": "(?<!debit.)(credit(?!.union)|(credit)?cards?|visa|amex|mastercard)",
}
_ONLY_KIND = re.compile(rf"(usaa|chase|account|[ _-]|{'|'.join(_KIND_WORDS.values())})+")


@dataclass
class Account:
    id: str
    documents: list[Document]  # Oldest first.

    @property
    def last_four(self) -> str | None:
        return self.id[:4] if re.fullmatch(r"[0-9]{4}(-[0-9a-z]{4})?", self.id) else None

    @property
    def kind(self) -> Kind | None:
        kinds = [label.kind for label in self._labels if label.kind]
        return next((kind for kind in kinds if kind != "deposit"), kinds[0] if kinds else None)

    @property
    def name(self) -> str:
        kind = (self.kind or "account").replace("_", " ").capitalize()
        made_up = f"{kind} {self.last_four}" if self.last_four else f"Unnamed {kind.lower()}"
        return next((label.name for label in self._labels if label.name), made_up)

    @property
    def is_unnamed(self) -> bool:
        return all(document.label.is_loose for document in self.documents)

    def may_be(self, other: "Account") -> bool:
        """Whether nothing that is known of the two tells them apart."""
        kinds = {self.kind, other.kind}
        same_kind = None in kinds or len({kind == "credit_card" for kind in kinds}) == 1
        return same_kind and self.last_four in (None, other.last_four)

    @property
    def _labels(self) -> list[Label]:
        """The bank's own words first, and of those the newest."""
        return sorted((d.label for d in reversed(self.documents)), key=lambda own: not own.mark)


def kind_in(text: str) -> Kind | None:
    for kind, words in _KIND_WORDS.items():
        if re.search(rf"(?<![a-z]){words}(?![a-z])", text.lower()):
            return kind
    return None


def label_around(folders: Sequence[str], setting: str | None) -> Label:
    """From the folders around a file, outermost first, or else from the owner's setting."""
    labels = [_named(folder, outermost=not depth) for depth, folder in enumerate(folders)]
    if setting and not any(label.kind or _is_certain(label) for label in labels[1:]):
        return replace(_named(setting, outermost=False), doubtful=False)
    named = [label for label in reversed(labels) if label.kind or label.last_four]
    return min(
        named,
        key=lambda label: (not _is_certain(label), not label.kind, _is_year(label.last_four)),
        default=Label(),
    )


def _is_certain(label: Label) -> bool:
    return bool(label.last_four) and not label.doubtful


def _is_year(digits: str | None) -> bool:
    return bool(_YEAR.fullmatch(digits or ""))


def _named(name: str, *, outermost: bool) -> Label:
    """The outermost folder may be any at all, such as `cards and bank` or `backup-0412`."""
    found, kind = _DIGITS.search(name), kind_in(name)
    digits = found[1] if found else None
    if outermost and not digits and not _ONLY_KIND.fullmatch(name.lower()):
        kind = None
    doubtful = _is_year(digits) or bool(outermost and digits and not kind and name != digits)
    return Label(digits, None if name == digits else name, kind, doubtful=doubtful)


def group_accounts(documents: list[Document], aliases: Mapping[str, str]) -> list[Account]:
    # Of two files of one day, the later has more in it.
    documents = sorted(
        documents, key=lambda d: (d.as_of, d.fetched, len(d.packed), d.digest, d.place)
    )
    _resolve_labels(documents, aliases)
    marks = defaultdict(set)
    for document in documents:
        if document.label.mark and document.label.last_four not in aliases.values():
            marks[document.label.last_four].add(document.label.mark)

    accounts: dict[str, Account] = {}
    unplaced: dict[str, Account] = {}
    for document in (document for document in documents if not document.label.is_loose):
        label = document.label
        if label.last_four and len(marks[label.last_four]) < 2:
            key, table = label.last_four, accounts
        elif label.mark:
            key, table = f"{label.last_four}-{label.mark}", accounts
        else:
            key, table = label.last_four or _slug(label), unplaced
        table.setdefault(key, Account(key, [])).documents.append(document)

    _place(list(unplaced.values()), accounts)
    loose = [Account(_slug(d.label), [d]) for d in documents if d.label.is_loose]
    _place(_join_overlapping(loose) if accounts else loose, accounts)

    position = {id(document): number for number, document in enumerate(documents)}
    for account in accounts.values():
        account.documents.sort(key=lambda document: position[id(document)])
    return [accounts[key] for key in sorted(accounts)]


def _resolve_labels(documents: list[Document], aliases: Mapping[str, str]) -> None:
    known = {document.label.last_four for document in documents if not document.label.doubtful}
    for document in documents:
        label = document.label
        if label.doubtful and label.last_four not in known:
            # `checking-2024` and `checking-2025` are one account unless a statement says otherwise.
            label = Label(kind=label.kind)
        digits = label.last_four
        for _ in aliases:  # A card may have been replaced more than once.
            digits = aliases.get(digits or "", digits)
        document.label = replace(label, last_four=digits)
    # A loose copy of a file that is also in an account's folder is that account's.
    placed = {d.digest: d.label for d in documents if d.label.last_four and d.digest}
    for document in documents:
        if not document.label.last_four:
            document.label = placed.get(document.digest, document.label)


def _slug(label: Label) -> str:
    name = label.name or f"unnamed {label.kind or ''}"
    return re.sub(r"[\W_]+", "-", name.lower()).strip("-") or "unnamed"


def _join_overlapping(files: list[Account]) -> list[Account]:
    """Loose files that repeat each other's rows are of one account. The others are judged alone."""
    groups: list[tuple[Account, Footprint]] = []
    for file in files:
        footprint, apart = Footprint(file.documents), []
        for group, other in groups:
            if group.id == file.id and footprint.repeats(other):
                file.documents += group.documents
                footprint.absorb(other)
            else:
                apart.append((group, other))
        groups = [*apart, (file, footprint)]
    return [group for group, _ in groups]


def _place(groups: list[Account], accounts: dict[str, Account]) -> None:
    """Each joins the one account that it must belong to, or else the account of its own id."""
    known = list(accounts.values())
    footprint_of = cache(lambda key: Footprint(accounts[key].documents))
    targets = []
    for group in groups:
        candidates = list(filter(group.may_be, known))
        if candidates and not (group.last_four and len(candidates) == 1):
            own = Footprint(group.documents)
            candidates = [
                account
                for account in candidates
                if own.repeats(footprint_of(account.id), either_sign=account.kind == "credit_card")
            ]
        targets.append(candidates[0].id if len(candidates) == 1 else group.id)
    for group, target in zip(groups, targets, strict=True):
        accounts.setdefault(target, Account(target, [])).documents += group.documents
