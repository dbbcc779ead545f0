"""Each of the owner's pages in a large home, against the same page in a home of 1,000 messages.

python -m benchmarks.pages [--messages 800000] [--keep DIR]

A home also has a body for every fourth message, and a card payment for every eighth.
"""

import argparse
import html
import json
import random
import re
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

from starlette.testclient import TestClient

from benchmarks.connectors.measure import within
from benchmarks.harness import ScratchHome
from benchmarks.joins import land_mail
from benchmarks.prose import Prose
from benchmarks.workload import END, START, iso
from pdpp_pipeline.home import Home
from pdpp_pipeline.web.app import make_app

_SMALL, _REPEATS, _PORT = 1000, 9, 4000
_RARE_WORD, _COMMON_WORD = "quince", "regards"  # In 10 bodies, and in all.
Record = tuple[str, dict[str, Any]]  # With its stream.


def bodies(count: int) -> Iterator[Record]:
    prose = Prose(random.Random(1))
    for number in range(0, count, 4):
        key, at = f"{number:016x}", iso(START + (END - START) * number // count)
        text = f"{prose.text(40, 200)} {_COMMON_WORD}"
        text += f" {_RARE_WORD}" * (number % (count // 10) == 0)
        body = {"body_text": text, "body_source": "text_plain", "message_received_at": at}
        yield "message_bodies", {"id": key, "message_id": key} | body


def payments(count: int) -> Iterator[Record]:
    chance = random.Random(2)
    shops = ["".join(chance.choices("AEIOUBDKLMNRST", k=9)) + " MARKET" for _ in range(300)]
    yield "accounts", {"id": "1234", "name": "Card", "type": "credit_card", "currency": "USD"}
    for number in range(count):
        day = iso(START + (END - START) * number // count)[:10]
        row = {"id": f"t{number}", "account_id": "1234", "date": day, "currency": "USD"}
        spent = {"amount": -chance.randrange(100, 20_000), "name": chance.choice(shops)}
        yield "transactions", row | spent | {"category": f"Category {number % 12}"}


def land(home: ScratchHome, name: str, records: Iterable[Record]) -> None:
    path, count = home.folder / "trace.jsonl", 0
    with path.open("w") as trace:
        for stream, data in records:
            record = {"type": "RECORD", "stream": stream, "key": data["id"], "data": data}
            trace.write(json.dumps(record) + "\n")
            count += 1
        done = {"type": "DONE", "status": "succeeded", "records_emitted": count}
        trace.write(json.dumps(done) + "\n")
    home.pdpp("replay", path, "--into", name)
    path.unlink()


def filled(folder: Path, messages: int) -> Home:
    """What a kept home has already is not made again."""
    home, lake = ScratchHome(folder), folder / "data" / "lake"
    folder.mkdir(parents=True, exist_ok=True)
    if not (lake / "gmail").exists():
        home.pdpp("add", "gmail", "gmail", "--set", f"path={folder}")
        land_mail(home, list(range(messages)), messages, False)
    if not (lake / "chase").exists():
        land(home, "gmail", bodies(messages))
        home.pdpp("add", "chase", "chase", "--set", f"path={folder}")
        land(home, "chase", payments(messages // 8))
    return Home.locate(home.root).open()


class Site:
    def __init__(self, home: Home, messages: int) -> None:
        self._client = TestClient(make_app(home, _PORT, "t"), f"http://127.0.0.1:{_PORT}/pdpp/")
        self._client.cookies.set(f"pdpp_sandbox_{_PORT}", "t")
        self.first_visit, _ = self.visit("")
        key = f"{messages // 2:016x}"
        people, money = self._links("people", "people/"), self._links("money", "money/")
        self.pages = {
            "home": "",
            "search, a rare word": f"search?q={_RARE_WORD}",
            "search, a word of every body": f"search?q={_COMMON_WORD}",
            "thread": f"thread/gmail/messages?key={key}",
            "timeline, a day": "timeline?on=2020-03-14",
            "timeline, a month": "timeline?on=2020-03",
            "timeline, a year": "timeline?on=2020",
            "people": "people",
            "person, the busiest": people[1],
            "person, the 60th": people[-1],
            "money": "money",
            "payment": money[0],
            "matches": "matches",
            "a stream's rows": "data/gmail/messages",
            "a row and its bytes": f"data/gmail/messages/row?key={key}",
        }

    def visit(self, path: str) -> tuple[float, str]:
        """The CPU seconds of all threads, and the page."""
        began = time.process_time()
        response = self._client.get(path)
        if response.status_code != 200:
            sys.exit(f"{path} has the status {response.status_code}.")
        return time.process_time() - began, response.text

    def _links(self, path: str, prefix: str) -> list[str]:
        found = re.findall(f'href="/pdpp/({prefix}[^"]+)"', self.visit(path)[1])
        return list(map(html.unescape, found))


def compare(folder: Path, messages: int, only: str) -> bool:
    sites = [Site(filled(folder / str(count), count), count) for count in (_SMALL, messages)]
    print(f"the first visit to the large home: {sites[1].first_visit:.1f} s CPU")
    passed = True
    for name in filter(re.compile(only).search, sites[0].pages):
        # In turns, so that a busy machine slows both alike. The first turn may build an index.
        turns = [[s.visit(s.pages[name])[0] for s in sites] for _ in range(_REPEATS + 1)]
        small, large = map(median, zip(*turns[1:], strict=True))
        passed &= within(
            f"{name}, {large * 1000:.0f} ms against {small * 1000:.0f}", large / small, 2
        )
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=800_000)
    parser.add_argument("--keep", type=Path, help="leave the homes in this folder, and reuse them")
    parser.add_argument("--only", default="", help="a pattern for the pages' names")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not compare(options.keep or Path(scratch), options.messages, options.only))


if __name__ == "__main__":
    main()
