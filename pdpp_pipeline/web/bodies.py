"""Other people's text and HTML, made fit for our page: no script, no styles, nothing remote."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from urllib.parse import unquote

import nh3
import pygments
from jinja2.utils import urlize
from markdown_it import MarkdownIt
from markupsafe import Markup
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.token import STANDARD_TYPES
from pygments.util import ClassNotFound

from pdpp_pipeline.home.text import printable
from pdpp_pipeline.reading.threads.model import Attachment, Message
from pdpp_pipeline.web.links import file_path

PICTURE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/avif", "image/bmp")
MOST_CHARACTERS = 200_000
_TOKEN_PREFIX = "t-"
_LINK = re.compile(r"\s*(https?://|mailto:)", re.I)
_EMBEDDED = tuple(f"data:{kind};base64," for kind in PICTURE_TYPES)
_FOLDED = "<details class=quoted><summary>Quoted text</summary><blockquote>"
_RELATION = "noopener noreferrer nofollow"
_ATTRIBUTES = {"*": set(), "a": {"href"}, "img": {"src", "alt", "width"}, "ol": {"start"}}
_ATTRIBUTES |= {cell: {"colspan", "rowspan"} for cell in ("td", "th")}


def _coloured(code: str, language: str, _: str) -> str:
    try:
        lexer = get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return ""
    return pygments.highlight(code, lexer, HtmlFormatter(nowrap=True, classprefix=_TOKEN_PREFIX))


_MARKDOWN = MarkdownIt("js-default", {"highlight": _coloured, "breaks": True})
_CHAT = MarkdownIt("zero", {"breaks": True}).enable(
    ["autolink", "backticks", "blockquote", "emphasis", "fence", "link", "newline", "strikethrough"]
)


@dataclass
class Body:
    html: Markup = field(default_factory=Markup)
    in_place: list[Attachment] = field(default_factory=list)
    remote_pictures: int = 0  # None of them is loaded.
    is_cut: bool = False


def is_picture(file: Attachment) -> bool:
    return bool(file.blob) and (file.type or "").lower() in PICTURE_TYPES


def body_of(connection: str, message: Message) -> Body:
    source = message.html or message.text
    body, source = Body(is_cut=len(source) > MOST_CHARACTERS), source[:MOST_CHARACTERS]
    if message.html:
        # Safe on what nh3 wrote: its tags are lower case, and these have no attribute left.
        cleaned = _clean(source, connection, message.attachments, body)
        folded = cleaned.replace("<blockquote>", _FOLDED)
        body.html = Markup(folded.replace("</blockquote>", "</blockquote></details>"))
    elif message.format == "plain":
        body.html = Markup("".join(_plain(source)))
    else:
        rendered = (_CHAT if message.format == "chat" else _MARKDOWN).render(_lines(source))
        body.html = Markup(_clean(rendered, connection, message.attachments, body))
    return body


def card_of(text: str) -> Markup:
    return Markup(_clean(_CHAT.render(_lines(text[:MOST_CHARACTERS])), "", [], Body()))


def _clean(html: str, connection: str, attachments: list[Attachment], body: Body) -> str:
    by_reference = {file.reference: file for file in attachments if is_picture(file)}

    def kept(tag: str, attribute: str, value: str) -> str | None:
        if attribute == "href":
            return value if _LINK.match(value) else None
        if (tag, attribute) != ("img", "src") or value.startswith(_EMBEDDED):
            return value
        if value[:4].lower() != "cid:":
            body.remote_pictures += 1
        elif (file := by_reference.get(unquote(value[4:]))) and file.blob:
            body.in_place.append(file)
            return file_path(connection, file.blob, file.name, file.type)
        return None

    return nh3.clean(
        html,
        tags=nh3.ALLOWED_TAGS - {"area", "map", "nav", "header", "footer", "aside", "article"},
        clean_content_tags={"script", "style", "title", "template"},
        attributes=_ATTRIBUTES,
        allowed_classes={"span": {_TOKEN_PREFIX + name for name in STANDARD_TYPES.values()}},
        url_schemes={"http", "https", "mailto", "cid", "data"},
        attribute_filter=kept,
        link_rel=_RELATION,
    )


def _plain(text: str) -> Iterator[str]:
    """`urlize` escapes all that is no link."""
    for is_quote, lines in groupby(_lines(text).split("\n"), lambda line: line.startswith(">")):
        own = (line.removeprefix(">").removeprefix(" ") if is_quote else line for line in lines)
        if piece := "\n".join(own).strip("\n"):
            paragraph = f"<p class=plain>{urlize(piece, trim_url_limit=80, rel=_RELATION)}</p>"
            yield f"{_FOLDED}{paragraph}</blockquote></details>" if is_quote else paragraph


def _lines(text: str) -> str:
    return printable("\n".join(text.splitlines()))
