"""The values of mail headers: encoded words, addresses, parameters and dates."""

import binascii
import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from urllib.parse import unquote_to_bytes

from ..kit import Json
from .decoding import decode_base64, decode_charset

_WORD = r"=\?([^?\s]+)\?([BbQq])\?([^?]*)\?="
_ENCODED_WORD = re.compile(_WORD)
_ENCODED_RUN = re.compile(rf"{_WORD}(?:\s*{_WORD})*")
# The escapes are bounded, as in an unclosed string each escaped quote is scanned from anew.
_QUOTED = r'"[^"\\]*+(?:\\.[^"\\]*+){0,200}+"'
_ADDRESS_TOKEN = re.compile(
    rf"{_QUOTED}|{_WORD}|<[^<>]*>|\((?:[^()]|\([^()]*\))*+\)|\[[^][]*\]|[^\s\"<(\[,;:]+|\s+|."
)
_PARAMETER = re.compile(rf"[;\s]([^\s;=\"]+)\s*=\s*({_QUOTED}|[^;]*)")
_SECTION = re.compile(r"(.+?)(?:\*(\d{1,4}))?(\*)?")
_ESCAPE = re.compile(r'\\(["\\])')  # Other backslashes are those of Windows paths.
_MESSAGE_ID = re.compile(r"<[^<>]+>")


def decode_words(value: str) -> str:
    """RFC 2047. Neighbouring words are joined as bytes, as they may split a character."""
    return _ENCODED_RUN.sub(_decode_run, value) if "=?" in value else value


def _decode_run(run: re.Match[str]) -> str:
    pieces: list[tuple[str, bytearray]] = []
    for label, encoding, text in _ENCODED_WORD.findall(run[0]):
        charset = label.partition("*")[0].lower()  # A language may follow the star.
        if not pieces or pieces[-1][0] != charset:
            pieces.append((charset, bytearray()))
        data = text.encode()
        pieces[-1][1].extend(
            decode_base64(data) if encoding in "Bb" else binascii.a2b_qp(data, header=True)
        )
    return "".join(decode_charset(bytes(data), charset) for charset, data in pieces)


def addresses(value: str) -> list[Json]:
    """Split first and decode after: a name may decode to `Doe, Jo`. Group names are dropped."""
    found: list[Json] = []
    tokens: list[str] = []
    has_email = False
    for token in (*(match[0] for match in _ADDRESS_TOKEN.finditer(value)), ";"):
        if token == ":" and not has_email:
            tokens = []
        elif token in (",", ";"):
            if address := _address(tokens):
                found.append(address)
            tokens, has_email = [], False
        else:
            tokens.append(token)
            has_email |= "@" in token
    # `Doe, Jo <jo@example.org>` without its quotes is still one person.
    merged: list[Json] = []
    for address in found:
        if merged and not merged[-1]["email"] and address["name"] and address["email"]:
            address["name"] = f"{merged.pop()['name']}, {address['name']}"
        merged.append(address)
    return merged


def _address(tokens: list[str]) -> Json | None:
    def enclosed(token: str, opening: str) -> bool:
        return len(token) > 1 and token[0] == opening

    if angled := [token for token in tokens if enclosed(token, "<")]:
        email = angled[-1][1:-1].strip()
        name = "".join(_unquote(token) for token in tokens if token is not angled[-1])
    else:
        email = "".join(token for token in tokens if not enclosed(token, "(")).strip()
        name = " ".join(token[1:-1] for token in tokens if enclosed(token, "("))
        if "@" not in email:
            email, name = "", "".join(map(_unquote, tokens))
    name = decode_words(name).strip()
    return {"name": name or None, "email": email or None} if name or email else None


def _unquote(text: str) -> str:
    if len(text) > 1 and text[0] == text[-1] == '"':
        return _ESCAPE.sub(r"\1", text[1:-1])
    return text


def main_value(value: str) -> str:
    """`text/plain` of `Text/Plain; charset=x`."""
    words = value.partition(";")[0].split()
    return words[0].strip('"').lower() if words else ""


def parameters(value: str) -> dict[str, str]:
    """With RFC 2231's sections and charsets, which win over a plain value of the same name."""
    plain: dict[str, str] = {}
    extended: dict[str, dict[int, tuple[str, bool]]] = {}
    for label, text in _PARAMETER.findall(value):
        section = _SECTION.fullmatch(label.lower())
        assert section
        name, number, star = section.groups()
        if number or star:
            extended.setdefault(name, {})[int(number or 0)] = (_unquote(text.strip()), bool(star))
        else:
            plain.setdefault(name, _unquote(text.strip()))
    return plain | {name: _join_sections(sections) for name, sections in extended.items()}


def _join_sections(sections: dict[int, tuple[str, bool]]) -> str:
    charset, content = None, bytearray()
    for position, (_, (text, escaped)) in enumerate(sorted(sections.items())):
        if escaped and position == 0 and text.count("'") >= 2:
            charset, _, text = text.split("'", 2)
        content += unquote_to_bytes(text) if escaped else text.encode()
    return decode_charset(bytes(content), charset)


def message_ids(value: str) -> list[str]:
    return _MESSAGE_ID.findall(value) or value.split()


def instant(value: str) -> str | None:
    """An RFC 5322 date, in English whatever the locale, as UTC. No zone counts as UTC."""
    for parse in (parsedate_to_datetime, datetime.fromisoformat):
        try:
            moment = parse(value)
            moment = moment.astimezone(UTC) if moment.tzinfo else moment
        except (ValueError, OverflowError, IndexError, TypeError):
            continue
        return moment.replace(tzinfo=None).isoformat(timespec="milliseconds") + "Z"
    return None
