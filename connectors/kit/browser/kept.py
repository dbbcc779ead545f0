"""The pages and replies that a run did not understand, without tokens or cookies."""

import hashlib
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

from ..redaction import MASK, is_secret_name, redact
from ..text import decode_text, well_formed
from ..wire import Json
from .page import Page
from .site import Site

FOLDER = "kept-pages"  # In the working folder, where `pdpp forget` and `pdpp prune` look for it.
_VERSION = 1
_MOST_FILES = 100
_SHORTEST_SECRET = 8
_HEADING = re.compile(r"<!-- pdpp (\{.*\}) -->\n")
_PARAMETER = re.compile(r"([?&;#]([\w.%-]+)=)[^&#\s\"'<>\\]+")
_SECRET_ATTRIBUTE = re.compile(r"csrf|xsrf|nonce|session|signature", re.IGNORECASE)
# Tokens in attributes have no fixed name, but no id or class is one such long run.
_OPAQUE = re.compile(r"(?=[A-Za-z+/_-]{0,40}[0-9])[A-Za-z0-9+/%_-]{40,}={0,2}")


class KeptPages:
    def __init__(self, work_dir: Path) -> None:
        self._folder = work_dir / FOLDER
        self._of_this_run: set[Path] = set()

    def keep(self, kind: str, address: str, page: Page, problem: str, known: Iterable[str]) -> Path:
        """`address` is what was asked for, and `known` the session's tokens and cookies."""
        secrets = sorted({s for s in known if len(s) >= _SHORTEST_SECRET}, key=len, reverse=True)
        heading = {"version": _VERSION, "kind": kind, "status": page.status, "problem": problem}
        heading["url"] = _masked(page.site, page.url, secrets)
        first_line = json.dumps(heading).replace(">", "\\u003e")
        self._folder.mkdir(exist_ok=True)
        path = self._new_path(kind, address)
        content = f"<!-- pdpp {first_line} -->\n{_without_secrets(page, secrets)}"
        path.write_text(well_formed(content), encoding="utf-8")
        by_age = sorted(self._folder.iterdir(), key=lambda file: file.stat().st_mtime_ns)
        for oldest in by_age[:-_MOST_FILES]:
            oldest.unlink()
        return path

    def drop(self, kind: str, address: str) -> None:
        """It has been understood since an earlier run kept it."""
        for path in self._folder.glob(f"{_stem(kind, address)}*.html"):
            if path not in self._of_this_run:
                path.unlink()

    def _new_path(self, kind: str, address: str) -> Path:
        """One address can give many pages, as a form for downloads does."""
        stem = _stem(kind, address)
        paths = (self._folder / f"{stem}{f'-{n}' if n > 1 else ''}.html" for n in count(1))
        self._of_this_run.add(path := next(p for p in paths if p not in self._of_this_run))
        return path


def _stem(kind: str, address: str) -> str:
    return f"{kind}-{hashlib.sha256(address.encode()).hexdigest()[:12]}"


def load_page(site: Site, path: Path) -> tuple[Page, Json]:
    """A kept page with its heading, or a page that was saved from a browser, with none."""
    body, heading = decode_text(path.read_bytes()), {}
    if found := _HEADING.match(body):
        body, heading = body[found.end() :], json.loads(found[1])
        if heading["version"] > _VERSION:
            raise ValueError("it was kept by a newer release")
    return Page(site, heading.get("url", ""), body, heading.get("status", 200)), heading


def _without_secrets(page: Page, secrets: list[str]) -> str:
    from bs4 import BeautifulSoup
    from bs4.element import NavigableString

    with suppress(ValueError):
        return json.dumps(_masked_json(page.site, redact(page.json, secrets)), indent=1)
    if not page.body.lstrip().startswith("<"):
        return _masked(page.site, page.body, secrets)
    root = BeautifulSoup(page.body, "html.parser")
    for tag in root.find_all(True):
        if tag.name in ("script", "style", "textarea"):
            tag.clear()
        is_field = tag.name == "input" and tag.get("type") not in ("submit", "button")
        for name, value in list(tag.attrs.items()):
            if (
                (is_field and name == "value")
                or (tag.name == "meta" and name == "content")
                or name.startswith("on")
                or is_secret_name(name)
                or _SECRET_ATTRIBUTE.search(name)
            ):
                tag[name] = MASK
            elif isinstance(value, str):
                text = _masked(page.site, value, secrets)
                tag[name] = text if name in ("id", "name", "href") else _OPAQUE.sub(MASK, text)
    for string in root.find_all(string=True):
        if type(string) is NavigableString:
            string.replace_with(_masked(page.site, string, secrets))
        else:
            string.extract()
    return str(root)


def _masked_json(site: Site, value: object) -> object:
    """A signed link is a token too."""
    if isinstance(value, dict):
        return {name: _masked_json(site, item) for name, item in value.items()}
    if isinstance(value, list):
        return [_masked_json(site, item) for item in value]
    return _without_parameters(site, value) if isinstance(value, str) else value


def _masked(site: Site, text: str, secrets: list[str]) -> str:
    return _without_parameters(site, str(redact(str(text), secrets))) if text.strip() else str(text)


def _without_parameters(site: Site, text: str) -> str:
    public = site.public_parameters
    return _PARAMETER.sub(lambda found: found[0] if found[2] in public else f"{found[1]}X", text)
