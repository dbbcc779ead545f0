"""The kit's reader of large JSON arrays, against the standard decoder on the whole text."""

import json
import re
from types import SimpleNamespace

from pdpp_pipeline.connectors.kit import InputError, decode_text, json_items
from tests.fuzz.driver import Target
from tests.fuzz.mutation import pieces

_ITEMS = """[
{"id": "a\\"]\\u00e9\\ud83d\\ude42", "n": [1, -2.5e+10, 12345678901234567890123], "ok": true},
null, 1234567890.0123456789012345678901234567890, "text", [], {"deep": [[{"a": false}]]}
]"""
_SEEDS = [_ITEMS.encode(), f'{{"before": {{"items": 1}},\n"items": {_ITEMS},\n"n": 1}}'.encode()]
_WORDS = [b"null", b"-Infinity", b"NaN", b'"items"', b"\\ud83d", b"\\u", b"1.", b"e5", b"[]", b"1,"]


def read(blocks):
    """The items' texts and the error. A read may give less than it was asked for."""
    found, blocks = [], iter(blocks)
    source = SimpleNamespace(read=lambda _: next(blocks, ""))
    try:
        found.extend(item.text for item in json_items(source, "fuzz", under="items"))
    except InputError as error:
        return found, error.message
    return found, None


def _plain(text):
    """The items, or None where the reader must refuse."""
    text = re.sub(
        r",[ \t\r\n]*+}(?=[ \t\r\n]*\Z)", "}", text
    )  # It is let pass, as nothing is lost.
    try:
        whole = json.loads(text, strict=False, object_pairs_hook=tuple)
    except (ValueError, RecursionError):
        return None
    if isinstance(whole, tuple):
        lists = [value for name, value in whole if name == "items" and isinstance(value, list)]
        return [item for items in lists for item in items] if lists else None
    return whole if isinstance(whole, list) else None


def check(data, rng, _):
    text = decode_text(data)
    items, error = whole = read([text])
    assert whole == read(pieces(rng, text)), "the result depends on the blocks"
    expected = _plain(text)
    assert (expected is None) == bool(error), error or "invalid JSON was accepted"
    if not error:
        assert repr(_plain(f"[{','.join(items)}]")) == repr(expected)


JSON_ITEMS = Target(check, _SEEDS, _WORDS, changes=3)
