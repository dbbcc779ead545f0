"""The careful way to read one line: slow, but it says exactly where a line goes wrong."""

import json
import math
import re
from decimal import Decimal, InvalidOperation
from typing import Any, NoReturn

from pdpp_pipeline.protocol.schemas import Json

_BOM = b"\xef\xbb\xbf"
_STRING = rb'"(?:[^"\\]++|\\.)*+"?'  # An unclosed one too, or each quote in it would start a scan.
_BRACKET = re.compile(_STRING + rb"|([\[{])|([\]}])", re.DOTALL)
_CONSTANT = re.compile(_STRING + rb"|(NaN|-?Infinity)", re.DOTALL)
_ENDLESS = re.compile(_STRING + rb"|([eE]\+?0*+\d{18})", re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff]")
_MAX_INT_DIGITS = 4000  # int() refuses much longer ones.


class UnreadableLine(Exception):
    def __init__(self, column: int, problem: str) -> None:
        super().__init__(column, problem)
        self.column, self.problem = column, problem


class _NotJson(Exception):
    """NaN or Infinity, which Python would otherwise accept."""


def _refuse_constant(_: str) -> NoReturn:
    raise _NotJson


# Also for stored JSON: json.loads would refuse a very long integer, and round 1e999 to infinity.
decode_json = json.JSONDecoder(
    parse_constant=_refuse_constant,
    parse_float=lambda text: value if math.isfinite(value := float(text)) else Decimal(text),
    parse_int=lambda text: int(text) if len(text) < _MAX_INT_DIGITS else Decimal(text),
).decode


def decode_line(line: bytes, max_depth: int) -> Json | None:
    """The message on a line, or None for a blank one. Lone surrogates are kept."""
    skipped = len(_BOM) if line.startswith(_BOM) else 0
    if not line[skipped:].strip():
        return None
    if line.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise UnreadableLine(0, "the output is UTF-16, and must be UTF-8")
    check_depth(line, max_depth)
    try:
        text = line[skipped:].decode()
        message = decode_json(text)
    except UnicodeDecodeError as error:
        byte = line[skipped + error.start]
        raise UnreadableLine(skipped + error.start, f"invalid UTF-8 (byte 0x{byte:02x})") from None
    except json.JSONDecodeError as error:
        # The decoder points at the start of an unterminated string; it goes wrong at the end.
        at = len(text) if error.msg.startswith("Unterminated") else error.pos
        problem = error.msg.removesuffix(" at").removesuffix(" starting").lower()
        column = skipped + len(text[:at].encode())
        raise UnreadableLine(column, f"invalid JSON ({problem})") from None
    except _NotJson:
        column = next(match.start() for match in _CONSTANT.finditer(line) if match[1])
        raise UnreadableLine(column, "invalid JSON (NaN and Infinity are not JSON)") from None
    except InvalidOperation:
        column = next((match.start() for match in _ENDLESS.finditer(line) if match[1]), 0)
        raise UnreadableLine(column, "a number's exponent is too large to hold") from None
    if not isinstance(message, dict):
        raise UnreadableLine(0, "the line is JSON, but not an object")
    return message


def check_depth(line: bytes, max_depth: int) -> None:
    if line.count(b"[") + line.count(b"{") <= max_depth:
        return
    depth = 0
    for match in _BRACKET.finditer(line):
        depth += bool(match[1]) - bool(match[2])
        if depth > max_depth:
            problem = f"JSON nested more than {max_depth} levels deep (the setting max_depth)"
            raise UnreadableLine(match.start(), problem)


def without_surrogates(value: Any) -> Any:
    """UTF-8 cannot hold a lone surrogate, so each becomes U+FFFD."""
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", value)
    if isinstance(value, list):
        return [without_surrogates(item) for item in value]
    if isinstance(value, dict):
        return {without_surrogates(key): without_surrogates(item) for key, item in value.items()}
    return value
