"""Hits as the search page lists them: by thread, with the words marked."""

from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from typing import NamedTuple

from markupsafe import Markup, escape

from pdpp_pipeline.home.text import printable
from pdpp_pipeline.reading.browsing import Browser
from pdpp_pipeline.reading.search import Hit

Marks = Callable[[str], list[tuple[int, int]]]  # The spans of a text that the search asked for.


class Line(NamedTuple):
    hit: Hit
    snippet: Markup
    day: date | None


class Result(NamedTuple):
    title: Markup
    lines: list[Line]


def results_of(hits: list[Hit], browser: Browser, marks: Marks) -> list[Result]:
    """The best first. A message and its body count once. Rows of no thread go by their title."""
    threads: dict[tuple[str, ...], dict[str, Hit]] = {}
    for hit in hits:
        row = f"{hit.stream} {hit.key}" if _is_the_thread(hit) else hit.part_of or hit.key
        thread = (hit.thread,) if hit.thread else (hit.stream, _title(hit, browser))
        threads.setdefault((hit.connection, *thread), {}).setdefault(row, hit)
    return [_result(list(rows.values()), browser, marks) for rows in threads.values()]


def _result(hits: list[Hit], browser: Browser, marks: Marks) -> Result:
    lines = [
        Line(hit, _marked(_snippet(hit, browser, marks), marks), _day(hit, browser))
        for hit in [hit for hit in hits if not _is_the_thread(hit)] or hits
    ]
    return Result(_marked(_title(hits[0], browser), marks), lines)


def _is_the_thread(hit: Hit) -> bool:
    """As a chat's own row is. It only repeats the title."""
    return hit.key == hit.thread and not (hit.title or hit.part_of)


def _title(hit: Hit, browser: Browser) -> str:
    first = browser.first_of_thread(hit.connection, hit.thread) if hit.thread else None
    event = first or browser.event(hit.connection, hit.stream, hit.key)
    fallback = hit.snippet if _is_the_thread(hit) else hit.stream.replace("_", " ").capitalize()
    return (event and event.title) or hit.title or fallback


def _snippet(hit: Hit, browser: Browser, marks: Marks) -> str:
    """A hit's own runs all its searched fields together, so the event's is better if it will do."""
    event = browser.event(hit.connection, hit.stream, hit.key)
    if event and event.snippet:
        title = event.title or ""
        has_title = event.all_day or bool(title and hit.snippet.startswith(title))
        found = len(marks(event.snippet)) + len(marks(title) if has_title else [])
        if (found or has_title) and found >= len(marks(hit.snippet)):
            return event.snippet
    return browser.readable(hit.connection, hit.snippet)


def _day(hit: Hit, browser: Browser) -> date | None:
    with suppress(OverflowError):  # Within a day of the year 1 or 9999.
        if hit.time:
            return datetime.fromisoformat(hit.time).astimezone(browser.zone).date()
    return None


def _marked(text: str, marks: Marks) -> Markup:
    text, pieces, end = printable(" ".join(text.split())), [], 0
    for start, stop in marks(text):
        pieces += [escape(text[end:start]), Markup("<mark>%s</mark>") % text[start:stop]]
        end = stop
    return Markup().join([*pieces, escape(text[end:])])
