"""From any row of a conversation, such as a body, a file or the chat itself, to a message."""

from dataclasses import dataclass

from pdpp_pipeline.joins.conversations import ATTACHMENT, BODY, CARD, REACTION
from pdpp_pipeline.joins.sources import Source
from pdpp_pipeline.reading.threads.sources import Conversations, select

THREAD = "CASE WHEN thread IS NOT NULL THEN concat_ws(':', channel, thread) END"  # As `timeline`.


@dataclass(frozen=True)
class Address:
    stream: str
    key: str


def message_behind(conversations: Conversations, stream: str, key: str) -> Address | None:
    """None for a row that is no part of a conversation. A message's own key is not looked up."""
    if any(source.stream.name == stream for source in conversations.messages):
        return Address(stream, key)
    for meaning in (BODY, CARD, REACTION, ATTACHMENT):
        for part in conversations.of(meaning):
            if part.stream.name == stream and (found := _owner_of(conversations, part, key)):
                return found
    for source in conversations.messages:
        if stream in _streams_of_threads(source) and (
            found := _first(conversations, [source], "thread = $value", key)
        ):
            return found
    return None


def message_named(conversations: Conversations, name: str) -> Address | None:
    """By its key, or by its thread."""
    where = f"$value IN (key, thread, {THREAD})"
    return _first(conversations, conversations.messages, where, name)


def _owner_of(conversations: Conversations, part: Source, key: str) -> Address | None:
    columns = "message, id" if part.meaning == ATTACHMENT else "message, NULL AS id"
    for row in select(conversations.database, part, columns, "key = $key", key=key):
        if row["message"]:
            return _first(conversations, conversations.messages, "key = $value", row["message"])
        where = "list_contains(file_ids, $value) OR contains(text, $value || ']')"
        return _first(conversations, conversations.messages, where, row["id"])
    return None


def _streams_of_threads(source: Source) -> list[str]:
    """Those whose key the role `thread` holds, by the manifest's relationships."""
    relationships = source.stream.declared.relationships if source.stream.declared else ()
    field = source.declared.get("thread")
    return [each.stream for each in relationships if each.foreign_key == field]


def _first(
    conversations: Conversations, sources: list[Source], where: str, value: str | None
) -> Address | None:
    order = "is_event IS NOT true OR aside IS true OR superseded IS true, time, position"
    for source in sources:
        where_first = f"{where} ORDER BY {order} LIMIT 1"
        for row in select(conversations.database, source, "key", where_first, value=value):
            return Address(source.stream.name, row["key"])
    return None
