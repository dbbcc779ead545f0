"""A thread, as its page and `pdpp read` both show it."""

from dataclasses import dataclass, field
from datetime import datetime

OTHER_BRANCH = "another branch"


@dataclass(frozen=True, kw_only=True)
class Person:
    name: str
    account: str | None = None  # An address, an id or a login.
    id: str | None = None  # In `people`.


@dataclass(frozen=True, kw_only=True)
class Attachment:
    stream: str
    key: str
    name: str
    type: str | None
    size: int | None
    blob: str | None  # Its SHA-256. None when its bytes are not stored.
    reference: str | None  # What `cid:` names it by in the message.


@dataclass(kw_only=True)
class Message:
    stream: str
    key: str
    run_id: str
    offset: int
    time: datetime | None  # In the owner's zone.
    author: Person
    from_owner: bool
    recipients: list[Person]
    title: str | None
    text: str
    format: str  # plain, markdown, or chat: Markdown without headings and lists.
    html: str | None = None
    label: str | None = None  # Why it is no part of the conversation proper, if it is not.
    replies: int = 0  # Counted only in the view of a channel, which leaves them out.
    details: list[str] = field(default_factory=list)
    cards: list[str] = field(default_factory=list)
    reactions: dict[str, int] = field(default_factory=dict)
    attachments: list[Attachment] = field(default_factory=list)
    body: tuple[str, str] | None = None  # The stream and the key of a body that is kept apart.


@dataclass(frozen=True, kw_only=True)
class Thread:
    connection: str
    title: str | None
    messages: list[Message]  # Those of one page.
    total: int
    page: int
    pages: int
    asides: int  # Tool steps, system messages and other branches.
    shows_asides: bool
    has_channel: bool
    is_channel: bool
    focus: tuple[str, str]  # The stream and the key of the message that was asked for.
