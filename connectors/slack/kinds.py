"""The four kinds of conversation, which the option `channel_types` chooses among."""

import re

from ..kit import Json

# Each with its name in Slack's API.
KINDS = {"public": "public_channel", "private": "private_channel", "im": "im", "mpim": "mpim"}
LISTS = {
    "channels.json": "public",
    "groups.json": "private",
    "dms.json": "im",
    "mpims.json": "mpim",
}

Kinds = frozenset[str]  # What a conversation may be. It is read only if all of them are wanted.


def stated_kind(channel: Json, otherwise: str = "public") -> Kinds:
    """By the API's flags, or else by the list that holds it."""
    if channel.get("is_im") is True:
        return frozenset({"im"})
    if channel.get("is_mpim") is True:
        return frozenset({"mpim"})
    private = channel.get("is_private") is True or channel.get("is_group") is True
    return frozenset({"private" if private and otherwise == "public" else otherwise})


def guessed_kinds(channel_id: str, name: str = "") -> Kinds:
    """For a conversation that no list describes. Private channels have C ids too."""
    if name.startswith("mpdm-") or channel_id.startswith("mpdm-"):
        return frozenset({"mpim"})
    if re.fullmatch(r"D[A-Z0-9]+", channel_id):
        return frozenset({"im"})
    if name:
        return frozenset({"private"} if channel_id.startswith("G") else {"public", "private"})
    return frozenset(KINDS)
