"""A mailbox, a chat and an address book that no built-in connector knows of."""

from tests.support import MAYBE_TEXT, record, stream

_PARTIES = {"type": ["array", "null"], "items": {"type": "object"}}
_FLAG = {"type": ["boolean", "null"]}
_LIST = {"type": "array", "items": {"type": "string"}}
LETTER = {
    "time": "at",
    "kind": {"value": "mail"},
    "title": "subject",
    "author": "from",
    "author_name": "name",
    "recipients": "to.address",
    "recipient_names": "to.name",
    "from_owner": "sent",
}


def add_mailbox(bench, name="mail", **settings):
    fields = dict.fromkeys(("subject", "from", "name"), MAYBE_TEXT) | {
        "to": _PARTIES,
        "sent": _FLAG,
    }
    top = {"x_pdpp_meanings": {"items": {"event": LETTER}}}
    return bench.add(stream(when="at", fields=fields), name=name, top=top, **settings)


def letter(key, sender, name=None, to=(), at="2025-03-14T09:00:00Z", **more):
    parties = [{"address": each} for each in to]
    return record(key, **{"from": sender}, name=name, to=parties, at=at, **more)


def add_directory(bench, name="chat"):
    fields = dict.fromkeys(("name", "email", "kind", "team"), MAYBE_TEXT)
    account = {"kind": "kind", "id": "id", "name": "name", "emails": "email", "workspace": "team"}
    cards = stream("cards", fields={"name": MAYBE_TEXT, "emails": _LIST, "phones": _LIST})
    meanings = {
        "items": {"account": account},
        "cards": {"contact": {"name": "name", "emails": "emails", "phones": "phones"}},
    }
    return bench.add(stream(fields=fields), cards, name=name, top={"x_pdpp_meanings": meanings})


def member(key, name, email=None, team="T1", kind="slack"):
    return record(key, name=name, email=email, team=team, kind=kind)


def card(key, name, emails=(), phones=()):
    return record(key, "cards", name=name, emails=list(emails), phones=list(phones))


def groups(bench):
    query = "SELECT list_sort(list(value)) FROM identities GROUP BY person_id HAVING count(*) > 1"
    return sorted(bench.column(query))
