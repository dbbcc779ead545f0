"""Results as JSON. Rows hold their JSON columns unparsed, so that no number is rounded."""

import re
from typing import Any

import msgspec

from pdpp_pipeline.protocol.decoding import decode_json

# Raw, these end a line for some readers, or steer a terminal.
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029]")
_encode = msgspec.json.Encoder(decimal_format="number").encode


def to_json(document: Any) -> str:
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", _encode(document).decode())


def parsed(row: dict[str, Any]) -> dict[str, Any]:
    return {
        name: decode_json(bytes(value).decode()) if isinstance(value, msgspec.Raw) else value
        for name, value in row.items()
    }
