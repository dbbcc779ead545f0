"""Rows as messages: with their bodies, files and reactions, and names in place of ids."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import zip_longest
from zoneinfo import ZoneInfo

from pdpp_pipeline.joins.conversations import ATTACHMENT, BODY, CARD, CHANNEL, REACTION
from pdpp_pipeline.joins.meanings import Meaning
from pdpp_pipeline.joins.timeline import OWNER
from pdpp_pipeline.reading.threads import mrkdwn
from pdpp_pipeline.reading.threads.model import OTHER_BRANCH, Attachment, Message, Person
from pdpp_pipeline.reading.threads.sources import Conversations, Row, in_years, rows_with
from pdpp_pipeline.store.blobs import BlobStore

_ASSET = re.compile(r"\[asset:(?:[\w+.-]+://)?([^\]\s]+)\]")
# An assistant's own app draws these as footnotes. The row keeps them.
_CITATION = re.compile(" ?\ue200(?:file)?cite\ue202[^\ue201]*\ue201")
_PEOPLE = """SELECT kind, lower(value), id, name FROM identities JOIN people ON id = person_id
    WHERE lower(value) IN (SELECT unnest($accounts))"""


def messages_of(conversations: Conversations, rows: list[Row], zone: ZoneInfo) -> list[Message]:
    """Each row has a message's roles, and its `stream`, `reason` and `replies`."""
    parts = _Parts(conversations, rows)
    messages = [_message(row, parts, zone) for row in rows]
    for row, message in zip(rows, messages, strict=True):
        _add_attachments(message, row, parts)
    return messages


class _Parts:
    """What other streams hold of these messages."""

    def __init__(self, conversations: Conversations, rows: list[Row]) -> None:
        self._conversations = conversations
        self.connection = conversations.connection
        self._years = {row["time"].year for row in rows if row["time"]}
        keys = [row["key"] for row in rows]
        self.bodies, self.cards, self.reactions, self.attachments = (
            self._by("message", meaning, keys) for meaning in (BODY, CARD, REACTION, ATTACHMENT)
        )
        self.files = self._by("id", ATTACHMENT, [i for row in rows for i in _file_ids(row)])
        texts = [row["text"] or "" for row in rows if row["format"] == "mrkdwn"]
        texts += [_joined(card) for cards in self.cards.values() for card in cards]
        self._mentions = {mention for text in texts for mention in mrkdwn.mentions_in(text)}
        self._channels = self._by("id", CHANNEL, [m[1:] for m in self._mentions if m[0] == "#"])
        accounts = [m[1:] for m in self._mentions if m[0] == "@"]
        accounts += [a for row in rows for a in (_author(row), *(row["recipients"] or ())) if a]
        wanted = {"accounts": [account.strip().lower() for account in accounts]}
        self._people = {}
        if wanted["accounts"]:
            conversations.joined.add_views(conversations.database, ["identities", "people"])
            found = conversations.database.execute(_PEOPLE, wanted).fetchall()
            self._people = {(kind, account): named for kind, account, *named in found}

    def person(self, row: Row, account: str | None, name: str | None) -> Person:
        """The name that the message itself gives comes first: an address may serve many people."""
        known = self._people.get((row["account_kind"] or "email", (account or "").strip().lower()))
        person_id, usual_name = known or (None, None)
        return Person(name=name or usual_name or account or "", account=account, id=person_id)

    def markdown(self, row: Row, text: str) -> str:
        names = {}
        for mention in mrkdwn.mentions_in(text):
            if mention[0] == "#":
                for channel in self._channels[mention[1:]]:
                    names[mention] = channel["name"]
            elif (person := self.person(row, mention[1:], None)).id:
                names[mention] = person.name
        return mrkdwn.to_markdown(text, names)

    def _by(self, role: str, meaning: Meaning, values: list[str]) -> dict[str, list[Row]]:
        found = defaultdict(list)
        for source in self._conversations.of(meaning):
            if role in source.declared:
                near = in_years(source, "message_time", self._years if role == "message" else None)
                for row in rows_with(self._conversations.database, near, role, values):
                    found[row[role]].append(row | {"stream": source.stream.name})
        return found


def _message(row: Row, parts: _Parts, zone: ZoneInfo) -> Message:
    author = parts.person(row, _author(row), row["author_name"])
    # A tool's answer comes in the owner's name, though they did not write it.
    from_owner = bool(row["from_owner"]) and row["reason"] in (None, OTHER_BRANCH)
    if not author.name:
        product = parts.connection.manifest.display_name or parts.connection.name
        unnamed = "Unknown sender" if row["has_authors"] else product
        author = Person(name="You", id=OWNER) if from_owner else Person(name=unnamed)
    recipients = zip_longest(row["recipients"] or (), row["recipient_names"] or ())
    message = Message(
        stream=row["stream"],
        key=row["key"],
        run_id=row["run_id"],
        offset=row["position"],
        time=_local(row["time"], zone),
        author=author,
        from_owner=from_owner or author.id == OWNER,
        recipients=[parts.person(row, *each) for each in recipients if any(each)],
        title=row["title"],
        text=row["text"] or "",
        format="markdown" if row["format"] == "markdown" else "plain",
        label=row["reason"] and ", ".join(filter(None, (row["label"], row["reason"]))),
        replies=row["replies"],
        details=list(filter(None, row["details"] or ())),
        cards=[parts.markdown(row, _joined(card)) for card in parts.cards[row["key"]]],
        reactions=dict(
            Counter(mrkdwn.with_emoji(f":{r['emoji']}:") for r in parts.reactions[row["key"]])
        ),
    )
    for body in parts.bodies[row["key"]]:
        message.text, message.html = body["text"] or "", body["html"]
        message.details += filter(None, body["details"] or ())
        message.body = body["stream"], body["key"]
    if row["format"] == "mrkdwn":
        message.text, message.format = parts.markdown(row, message.text), "chat"
    return message


def _add_attachments(message: Message, row: Row, parts: _Parts) -> None:
    blobs = BlobStore(parts.connection.home, parts.connection.name)
    found = list(parts.attachments[row["key"]])
    for file_id in _file_ids(row):
        # A file that no row describes is still named, and leads to the message's own row.
        unknown = dict.fromkeys(ATTACHMENT.roles) | {"id": file_id}
        found += parts.files[file_id] or [unknown | {"stream": row["stream"], "key": row["key"]}]
    for file in {(file["stream"], file["key"], file["id"]): file for file in found}.values():
        stored = blobs.find(file["blob"] or "")
        message.attachments.append(
            Attachment(
                stream=file["stream"],
                key=file["key"],
                name=file["name"] or file["id"] or "unnamed",
                type=file["type"],
                size=stored.stat().st_size if stored else file["size"],
                blob=stored.name if stored else None,
                reference=(file["reference"] or file["id"] or "").strip("<>") or None,
            )
        )
    if message.format == "markdown":
        message.text = _ASSET.sub(r"![](cid:\1)", _CITATION.sub("", message.text))


def _file_ids(row: Row) -> Iterator[str]:
    in_place = _ASSET.findall(row["text"] or "") if row["format"] == "markdown" else []
    return filter(None, dict.fromkeys([*(row["file_ids"] or ()), *in_place]))


def _author(row: Row) -> str | None:
    return row["original_author"] or row["author"] or None


def _joined(card: Row) -> str:
    return "\n".join(dict.fromkeys(filter(None, card["texts"] or ())))


def _local(moment: datetime | None, zone: ZoneInfo) -> datetime | None:
    with suppress(OverflowError):  # Within a day of the year 1 or 9999.
        return moment and moment.astimezone(zone)
    return moment
