"""What a manifest can declare so that its rows read as conversations. docs/pages.md has each role.

These meanings make no table: `reading/threads/` reads their streams in place.
"""

from pdpp_pipeline.joins.events import EVENT
from pdpp_pipeline.joins.meanings import Meaning

# A role that it leaves out is taken from the stream's `event`.
MESSAGE = Meaning(
    "message",
    required={},
    optional={
        **EVENT.roles,
        **dict.fromkeys(("format", "label", "id", "parent"), "text"),
        **dict.fromkeys(("details", "file_ids"), "texts"),
        **dict.fromkeys(("aside", "tool_use", "superseded"), "boolean"),
    },
)
BODY = Meaning(
    "message_body",
    required={"message": "text"},
    optional={"text": "text", "html": "text", "details": "texts", "message_time": "instant"},
)
CARD = Meaning("message_card", required={"message": "text", "texts": "texts"})
REACTION = Meaning("reaction", required={"message": "text", "emoji": "text"})
ATTACHMENT = Meaning(
    "attachment",
    required={},
    optional={
        **dict.fromkeys(("message", "id", "name", "type", "blob", "reference"), "text"),
        "size": "integer",
        "message_time": "instant",
    },
)
CHANNEL = Meaning("channel", required={"id": "text", "name": "text"})
MEANINGS = (MESSAGE, BODY, CARD, REACTION, ATTACHMENT, CHANNEL)
