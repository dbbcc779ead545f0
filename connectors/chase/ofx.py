"""OFX as a tree: the SGML of version 1, whose leaves have no end tag, and the XML of version 2."""

import re
from collections.abc import Iterator

import msgspec

from ..kit import InputError, decode_text
from ..kit.errors import cut_off

_START = re.compile(r"\s*(OFXHEADER\s*:|(<\?xml[^>]*>\s*)?<\??OFX\b)", re.IGNORECASE)
_TOKEN = re.compile(r"<!\[CDATA\[|<!--|<(/?)([A-Za-z][\w.]*) ?(/?)>")
_CLOSERS = {"<![CDATA[": "]]>", "<!--": "-->"}
_HEADER = re.compile(
    r"<\?(?:xml|OFX)\b[^<>]*>|(?:OFXHEADER|DATA|VERSION|SECURITY|ENCODING|CHARSET|COMPRESSION"
    r"|OLDFILEUID|NEWFILEUID) *: *[\w.-]*",
    re.IGNORECASE,
)
_MAX_DEPTH = 50
_ENTITY = re.compile(r"&(amp|lt|gt|quot|apos|nbsp|#\d{1,7}|#x[0-9a-fA-F]{1,6});")
_NAMED = {"amp": "&", "lt": "<", "gt": ">", "quot": '"', "apos": "'", "nbsp": " "}
# Only these hold others. Anything else is a leaf, so an empty leaf swallows nothing.
_AGGREGATES = re.compile(
    r"OFX|SONRS|STATUS|\w*STMTTRNRS|\w*STMTRS|\w+ACCT(FROM|TO)|BANKTRANLISTP?|STMTTRNP?"
    r"|LEDGERBAL|AVAILBAL|BAL|PAYEE|(ORIG)?CURRENCY"
)


class Element(msgspec.Struct, gc=False):
    name: str
    line: int
    leaves: dict[str, str] = {}
    children: list["Element"] = []
    amounts: int = 0  # Its own TRNAMT tags, of which `leaves` has only the first.
    extras: list[tuple[str, str]] = []  # Repeated leaves, and `text` outside any leaf.

    def find(self, *names: str) -> Iterator["Element"]:
        """The aggregates of these names, at any depth."""
        waiting = self.children[::-1]
        while waiting:
            element = waiting.pop()
            if element.name in names:
                yield element
            else:
                waiting += element.children[::-1]

    def leaves_of(self, *names: str) -> dict[str, str]:
        return next((child.leaves for child in self.children if child.name in names), {})


def is_ofx(head: bytes) -> bool:
    return bool(_START.match(decode_text(head)))


def unescape(text: str) -> str:
    """A bare `&` stays, as in AT&T."""
    return _ENTITY.sub(_character, text) if "&" in text else text


def _character(entity: re.Match[str]) -> str:
    name = entity[1]
    if name in _NAMED:
        return _NAMED[name]
    code = int(name[2:], 16) if name[1] == "x" else int(name[1:])
    return chr(code) if 0 < code < 0xD800 or 0xDFFF < code < 0x110000 else entity[0]


def _tokens(text: str) -> Iterator[tuple[re.Match[str], str, int]]:
    """Each tag, comment or CDATA, with its literal text and its end. An unclosed one is text."""
    last = {closer: text.rfind(closer) for closer in _CLOSERS.values()}
    end = 0
    while token := _TOKEN.search(text, end):
        end = token.end()
        if token[2]:
            yield token, "", end
        elif end <= last[closer := _CLOSERS[token[0]]]:
            stop = text.index(closer, end)
            literal, end = text[end:stop] if closer == "]]>" else "", stop + len(closer)
            yield token, literal, end


def parse(text: str, place: str) -> Element:
    root = Element("", 1)
    open_elements = [root]
    leaf, value = "", ""
    position, line, counted = 0, 1, 0
    for token, literal, end in _tokens(text):
        closes, name, empty = token.groups()
        if leaf:
            value += unescape(text[position : token.start()]) + literal
        elif stray := (text[position : token.start()] + literal).strip():
            _add_text(open_elements[-1], stray)
        position = end
        if not name:
            continue
        if leaf and open_elements[-1].leaves.setdefault(leaf, value := value.strip()) != value:
            open_elements[-1].extras.append((leaf, value))
        name, leaf, value = name.upper(), "", ""
        if empty:
            continue
        if not _AGGREGATES.fullmatch(name):
            leaf = "" if closes else name
            open_elements[-1].amounts += leaf == "TRNAMT"
            continue
        # An aggregate never holds its like, so a new one ends one whose end tag is missing.
        depth = next((n for n, each in enumerate(open_elements) if each.name == name), None)
        if depth:
            if name == "OFX" and not closes:
                break
            del open_elements[depth:]
        if not closes:
            line, counted = line + text.count("\n", counted, position), position
            open_elements.append(Element(name, line))
            open_elements[-2].children.append(open_elements[-1])
            if len(open_elements) > _MAX_DEPTH:
                problem = f"its tags are nested over {_MAX_DEPTH} deep at line {line}."
                raise InputError("invalid_qfx", place, f"{problem} Download it again.")
    if len(open_elements) > 1 or not root.children:
        raise cut_off(place, "before </OFX>")
    _add_text(root, text[position:])
    return root


def _add_text(element: Element, text: str) -> None:
    if rest := (text if element.name else _HEADER.sub("", text)).strip("\0\x1a\ufeff \t\r\n"):
        element.extras.append(("text", rest))
