"""Whether a reply has the form that is due. One that lacks its list is never an empty list."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ...kit import Json
from ...kit.browser import Missing, Page
from ..values import as_object


class Listing(NamedTuple):
    items: list[Any]
    beside: Json  # The reply's other keys.


def listing(*keys: str) -> Callable[[Page], Listing]:
    def read(reply: Page) -> Listing:
        fields = as_object(reply.json)
        lists = [key for key in keys if isinstance(fields.get(key), list)]
        if not lists:
            raise Missing(f"a list under `{'` or `'.join(keys)}`")
        key = next(filter(fields.get, lists), lists[0])
        return Listing(fields[key], {name: fields[name] for name in fields if name != key})

    return read


def is_whole_chat(value: object) -> bool:
    return isinstance(as_object(value).get("mapping"), dict)


def chat(reply: Page) -> Json:
    if not is_whole_chat(reply.json):
        raise Missing("the key `mapping`")
    return as_object(reply.json)


def batch(reply: Page) -> list[Any]:
    if not isinstance(reply.json, list):
        raise Missing("a list of chats")
    return reply.json


def instructions(reply: Page) -> Json:
    fields = as_object(reply.json)
    if not fields.keys() & {"about_user_message", "about_model_message", "enabled"}:
        raise Missing("the key `about_user_message`")
    return fields


def workspaces(reply: Page) -> dict[str, Json]:
    accounts = as_object(reply.json).get("accounts")
    if not isinstance(accounts, dict):
        raise Missing("the key `accounts`")
    return {key: as_object(as_object(entry).get("account")) for key, entry in accounts.items()}
