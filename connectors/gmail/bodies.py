"""What each MIME part of a message is, and the record of its text. No I/O."""

import re
from collections.abc import Iterable

from ..kit import Json
from .headers import decode_words
from .html_text import html_text
from .mime import EPILOGUE, PREAMBLE, Headers, Part, Unreadable, parse

_MAX_BODY_BYTES = 60 << 20  # Escaped as JSON, a body must still fit the runtime's line.
_MAX_FORWARDS = 10  # Messages within messages.
_PLAIN, _HTML = "text/plain", "text/html"
_MESSAGES = {"message/rfc822", "message/global"}
# Text that is not the body: invitations, cards, delivery reports, and what surrounds the parts.
_OTHER_TEXT = {
    *("text/calendar", "application/ics", "text/vcard", "text/x-vcard", "text/rfc822-headers"),
    *("message/delivery-status", "message/disposition-notification", "message/feedback-report"),
    *(
        "message/global-delivery-status",
        "message/global-headers",
        "text/vnd.google.email-reaction+json",
    ),
    *("text/enriched", "text/richtext", "text/markdown", PREAMBLE, EPILOGUE),
}
_OTHER_FORMS = {"text/x-amp-html", "text/watch-html", "text/x-watch-html"}
_SIGNATURES = {
    *("application/pgp-signature", "application/pgp-encrypted"),
    *("application/pkcs7-signature", "application/x-pkcs7-signature"),
}
_MIME_NOTICE = re.compile(rb"\s*This is an? [\w /()-]{0,60}MIME[\w /()-]{0,60}\.?\s*")
# These have fields of their own, or tell only how the message travelled and was checked.
_NOT_OTHER_HEADERS = re.compile(
    rb"""subject|from|to|cc|bcc|reply-to|date|message-id|in-reply-to|references|delivered-to
      |mime-version|content-(type|transfer-encoding|language)
      |(x-)?received(-spf)?|(x-original-)?authentication-results|arc-.*|(x-google-)?dkim-signature
      |domainkey-signature|x-gm-(message-state|gg|features)|x-google-smtp-source
      |x-(microsoft|forefront)-antispam.*|x-ms-exchange-.*|x-ymail-osg|x-sg-[ei]id""",
    re.VERBOSE,
)


class Parts:
    """The leaves of a message, each sorted into one list."""

    def __init__(self, leaves: list[Part], forwards: int = 0) -> None:
        self.body: list[Part] = []
        self.attached: list[Part] = []
        self.other_text: list[str] = []
        self.left_out: list[str] = []  # The reasons.
        self.unrecognised: list[Part] = []
        for part in leaves:
            kind = part.media_type
            if _is_attachment(part):
                self.attached.append(part)
            elif kind in (_PLAIN, _HTML):
                self.body.append(part)
            elif kind in _OTHER_FORMS and part.alternatives is not None:
                self.left_out.append("other_form_of_the_body")
            elif kind in _SIGNATURES:
                self.left_out.append("cryptographic_signature")
            elif kind == PREAMBLE and _MIME_NOTICE.fullmatch(part.body):
                self.left_out.append("mime_notice")
            elif kind in _OTHER_TEXT:
                self.other_text.append(part.text())
            elif kind in _MESSAGES and forwards < _MAX_FORWARDS:
                self._add_forwarded(part, forwards + 1)
            else:
                self.unrecognised.append(part)

    def _add_forwarded(self, part: Part, forwards: int) -> None:
        """A message that is shown within this one, as in a digest or a bounce."""
        headers, leaves = parse(part.content())
        inner = Parts(leaves, forwards)
        lines = [
            f"{name}: {decode_words(value)}"
            for name in ("From", "To", "Cc", "Date", "Subject")
            for value in headers.all(name.lower())
        ]
        lines += [f"Attachment: {one.filename or one.media_type}" for one in inner.attached]
        text = _joined(text for _, text in _readable(_decoded(inner.body)))
        self.other_text += ["\n".join([*lines, "", text or ""]), *inner.other_text]
        self.left_out += inner.left_out + ["file_of_an_inline_message"] * len(inner.attached)
        for one in inner.unrecognised:
            one.path = f"{part.path}.{one.path}"
            self.unrecognised.append(one)


def _is_attachment(part: Part) -> bool:
    embedded = not part.media_type.startswith("text/") and part.headers.first("content-id")
    return bool(part.disposition == "attachment" or part.filename or embedded)


def body_record(key: str, headers: Headers, parts: Parts) -> Json:
    decoded = _decoded(parts.body)
    readable = _readable(decoded)
    plain = [(part, text) for part, text in decoded if part.media_type == _PLAIN]
    markup = [(part, text) for part, text in decoded if part.media_type == _HTML]
    html = _joined(text for _, text in markup)
    if readable:
        used, text = readable[0][0], _joined(text for _, text in readable)
        source = "text_plain" if used.media_type == _PLAIN else "html_stripped"
    elif html and not html.isspace():
        used, text, source = markup[0][0], None, "text_html"
    else:
        used = next(
            (part for part, _ in plain + markup), Part("", headers, "", {}, memoryview(b""))
        )
        text, source = _joined(text for _, text in plain), "empty"
    other = _joined(parts.other_text)
    sizes = [None if one is None else len(one.encode()) for one in (text, html, other)]
    if sum(filter(None, sizes)) > _MAX_BODY_BYTES:
        raise Unreadable(f"has over {_MAX_BODY_BYTES:,} bytes of text, the limit")
    languages = used.headers.first("content-language") or headers.first("content-language")
    return {
        "id": key,
        "body_text": text,
        "body_html": html,
        "body_text_bytes": sizes[0],
        "body_html_bytes": sizes[1],
        "body_source": source,
        "content_languages": languages.replace(",", " ").split() or None,
        "charset": used.charset,
        "other_text": other,
        "other_headers": "\n".join(headers.lines(but=_NOT_OTHER_HEADERS)) or None,
    }


def _decoded(parts: list[Part]) -> list[tuple[Part, str]]:
    return [(part, part.text()) for part in parts]


def _readable(decoded: list[tuple[Part, str]]) -> list[tuple[Part, str]]:
    """Each part that has words, in order. HTML counts unless plain text is its alternative."""
    decoded = [(part, text) for part, text in decoded if text and not text.isspace()]
    with_plain = {part.alternatives for part, _ in decoded if part.media_type == _PLAIN} - {None}
    found: list[tuple[Part, str]] = []
    for part, text in decoded:
        if part.media_type == _PLAIN:
            found.append((part, text))
        elif part.alternatives not in with_plain and (words := html_text(text)):
            # Some senders put the two forms of one body in a multipart/mixed.
            repeats = found and found[-1][1].split() == words.split()
            found += [] if repeats else [(part, words)]
    return found


def _joined(texts: Iterable[str]) -> str | None:
    """Each piece starts a line."""
    pieces = list(texts)
    if len(pieces) < 2:
        return pieces[0] if pieces else None
    return "\n".join([*(text.removesuffix("\n") for text in pieces[:-1]), pieces[-1]])
