"""One name for each system label, whatever the route or the language, and the flags they imply."""

import re
from collections.abc import Collection

import msgspec

from ..kit import Json
from .headers import decode_words

ENGLISH, IMAP, UNKNOWN = "en", "imap", ""
OUTSIDE_ALL_MAIL = frozenset({"spam", "trash", "chat"})

_ROLES = "inbox,sent,drafts,starred,important,unread,opened,archived,trash,spam,chat"
# Google publishes no such list. A wrong word here is never matched, and so does no harm.
_TAKEOUT_NAMES = {
    ENGLISH: "Inbox,Sent,Drafts|Draft,Starred,Important,Unread,Opened,Archived,Trash|Bin,Spam,Chat",
    "de": "Posteingang,Gesendet,Entwürfe|Entwurf,Markiert,Wichtig,Ungelesen,Geöffnet,Archiviert,"
    "Papierkorb,Spam,Chat",
    "fr": "Boîte de réception,Envoyé|Messages envoyés,Brouillons,Favoris|Messages suivis,Important,"
    "Non lus,Ouvert,Archivés|Messages archivés,Corbeille,Spam,Chat",
    "es": "Recibidos,Enviado|Enviados,Borradores,Destacado|Destacados,Importante,No leído|"
    "No leídos,Abierto,Archivado,Papelera,Spam,Chat",
    "pt": "Caixa de entrada,Enviado|Enviados,Rascunhos,Com estrela,Importante,Não lida|Não lidas,"
    "Aberto|Abertas,Arquivado|Arquivadas,Lixeira,Spam,Chat",
    "nl": "Inbox|Postvak IN,Verzonden,Concepten,Met ster,Belangrijk,Ongelezen,Geopend,Gearchiveerd,"
    "Prullenbak,Spam,Chat",
}
_SYSTEM = {
    language: {
        name: role
        for role, spellings in zip(_ROLES.split(","), names.split(","), strict=True)
        for name in spellings.split("|")
    }
    for language, names in _TAKEOUT_NAMES.items()
}
_IN_MANY_LANGUAGES = frozenset({"Spam", "Chat", "Important"})
_LABEL = re.compile(r'(?:\A|,)\s*+(?:"((?:\\"|""|[^"])*)"\s*(?=,|\Z)|([^,]+))')
_CATEGORY = re.compile(r"Category [A-Z][a-z]+")
# Message labels and LIST attributes whose own word is not the role's.
_IMAP_ROLES = {"draft": "drafts", "flagged": "starred", "junk": "spam", "all": "all_mail"}
_SPECIAL_USE = frozenset({"all", "drafts", "flagged", "important", "junk", "sent", "trash"})


class Filing(msgspec.Struct):
    """Where one route has a message, and what the owner has done with it."""

    thread_id: str
    received_at: str
    labels: list[str]
    naming: str  # IMAP, or the language of a Takeout's system labels.
    flags: list[str] = []  # IMAP's, in lower case.

    def roles(self) -> set[str]:
        return {role for name in self.labels if (role := system_role(name, self.naming))}

    def fields(self) -> Json:
        """Its share of the message's record."""
        canonical = (system_role(name, self.naming) or _slug(name) for name in self.labels)
        return {
            "thread_id": self.thread_id,
            "received_at": self.received_at,
            "labels": self.labels,
            "canonical_labels": list(dict.fromkeys(canonical)),
            **self._flags(),
        }

    def _flags(self) -> Json:
        roles = self.roles()
        if self.naming == IMAP:
            return {
                "is_draft": "\\draft" in self.flags or "drafts" in roles,
                "is_flagged": "\\flagged" in self.flags,
                "is_seen": "\\seen" in self.flags,
                "is_answered": "\\answered" in self.flags,
                "is_sent": "sent" in roles,
            }
        # Only in English are the names sure enough for an absent one to mean "no".
        sure = self.naming == ENGLISH
        no = False if sure else None
        return {
            "is_draft": "drafts" in roles or no,
            "is_flagged": "starred" in roles or no,
            "is_seen": False if "unread" in roles else (sure or "opened" in roles or None),
            "is_answered": None,
            "is_sent": "sent" in roles or no,
        }


def split_labels(header: str) -> list[str]:
    """`X-Gmail-Labels` may be encoded as a whole, commas included, so it is decoded first."""
    names = (
        quoted.replace('""', '"').replace('\\"', '"') or bare.strip()
        for quoted, bare in _LABEL.findall(decode_words(header))
    )
    return list(dict.fromkeys(name for name in names if name))


def language_of(names: Collection[str]) -> str:
    """The language of an export's system labels. The owner's own may be words of another."""

    def score(language: str) -> int:
        return sum(name in names for name in _SYSTEM[language].keys() - _IN_MANY_LANGUAGES)

    best = max(_SYSTEM, key=score)
    return best if score(best) else UNKNOWN


def system_role(name: str, naming: str) -> str | None:
    if naming == IMAP:
        word = name[1:].lower()
        return _IMAP_ROLES.get(word, word) if name.startswith("\\") else None
    if naming == UNKNOWN:
        return name.lower() if name in _IN_MANY_LANGUAGES else None
    if naming == ENGLISH and _CATEGORY.fullmatch(name):
        return _slug(name)
    return _SYSTEM[naming].get(name)


def folder_role(name: str, attributes: Collection[str]) -> str | None:
    """Of a LIST entry, whose `attributes` are in lower case."""
    if name.upper() == "INBOX":
        return "inbox"
    for attribute in attributes:
        if attribute[1:] in _SPECIAL_USE:
            return system_role(attribute, IMAP)
    parent, _, last = name.partition("/")
    return _slug(last) if parent in ("[Gmail]", "[Google Mail]") and last else None


def label_record(name: str, role: str | None, count: int | None) -> Json:
    return {
        "name": name,
        "canonical_name": role or _slug(name),
        "is_system": role is not None,
        "parent_name": name.rpartition("/")[0] or None,
        "message_count": count,
    }


def _slug(name: str) -> str:
    return "_".join(name.lower().split())
