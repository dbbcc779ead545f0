"""Live and exported rows are one table, in any order of arrival.

The site's form is replaced by a function, so that months can pass between syncs.
"""

import io
import json
import random
from collections import Counter
from datetime import date, timedelta
from functools import partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest

from pdpp_pipeline.connectors.kit import Run
from pdpp_pipeline.connectors.kit.books import fetched, visit
from pdpp_pipeline.connectors.kit.books.documents import Label
from pdpp_pipeline.connectors.kit.books.listing import ListedAccount
from pdpp_pipeline.connectors.kit.books.ranges import Ranges, store_download
from pdpp_pipeline.connectors.kit.browser import PageError
from pdpp_pipeline.connectors.kit.wire import Wire
from tests.connectors.bank_files import between, chase_checking, history, qfx, usaa_csv
from tests.connectors.harness import write

START = date(2025, 1, 1)


class Chase:
    name, folder, label = "chase", "checking-5678", Label("5678", "Checking", "checking")

    def files(self, rows, first, last, today):
        opening = sum(cents for day, cents, _ in rows if day < first)
        chosen, ledger = between(rows, first, last), sum(cents for _, cents, _ in rows)
        yield "qfx", qfx(first, last, ledger, chosen, as_of=today)
        yield "csv", chase_checking(opening, chosen)


class UsaaCard:
    """Its exports have the charges positive, and few have a payment to show that."""

    name, folder, label = "usaa", "credit-card-8765", Label("8765", "Visa", "credit_card", "card")

    def files(self, rows, first, last, today):
        yield "csv", usaa_csv([(d, -cents, text) for d, cents, text in between(rows, first, last)])


class Trial:
    def __init__(self, bank, seed, folder, monkeypatch):
        self.bank, self.rng, self.folder, self.today = bank, random.Random(seed), folder, START
        self.truth = [(START, 9000, "PAYMENT THANK YOU"), *history(self.rng, START, 400)]
        self.rows, self.state, self.gaps, self.fails = {}, {}, [], 0
        self.module = import_module(f"pdpp_pipeline.connectors.{bank.name}.collect")
        self.manifest = json.loads(
            Path(self.module.__file__).with_name("manifest.json").read_text()
        )
        browser = SimpleNamespace(attempt=lambda step: step(), site=self.module.SITE)
        monkeypatch.setattr(visit, "browse", lambda run, site, read, **_: not read(browser))
        monkeypatch.setattr(fetched, "local_today", lambda: self.today)
        monkeypatch.setattr(self.module, "steps", self.steps)
        for name in ("work", "exports"):
            (folder / name).mkdir()

    def posted(self):
        """Today's last row has yet to post."""
        return between(self.truth, START, self.today)[:-1]

    def steps(self, at):
        at.accounts = [ListedAccount(self.bank.label, "")]
        return Ranges(24, self.download).steps(at, "transactions")

    def download(self, at, account, days):
        for suffix, text in self.bank.files(self.posted(), days.first, days.last, self.today):
            if self.rng.random() < self.fails:
                raise PageError("unexpected_download", "")
            name = f"{account.folder}/{days.first}.{suffix}"
            entry = fetched.Fetched(name, self.today, account.label, days)
            store_download(at, at.store.read(entry, text.encode()))
        return days

    def export(self):
        last = self.today - timedelta(self.rng.randrange(20))
        first = self.rng.choice([START, max(START, last - timedelta(self.rng.randrange(5, 40)))])
        suffix, text = self.rng.choice(
            list(self.bank.files(self.posted(), first, last, self.today))
        )
        write(self.folder / "exports", {f"{self.bank.folder}/{first}-{last}.{suffix}": text})

    def sync(self, live, full=False):
        start = {
            "scope": {"streams": [{"name": "transactions"}]},
            "state": None if full else self.state,
            "connector_options": {"path": str(self.folder / "exports"), "live": live},
        }
        wire = Wire(sent := io.BytesIO())
        self.module.collect(Run(self.manifest, start, wire, io.BytesIO(), self.folder / "work"))
        wire.send("DONE")
        self.gaps = []
        for message in map(json.loads, sent.getvalue().splitlines()):
            if message["type"] == "RECORD":
                self.rows[message["key"]] = None if "op" in message else message["data"]
            elif message["type"] == "STATE":
                self.state[message["stream"]] = message["cursor"]
            elif message["type"] == "SKIP_RESULT":
                self.gaps.append(message["reason"])
        return Counter((row["date"], row["amount"]) for row in self.rows.values() if row)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("bank", [Chase(), UsaaCard()], ids=["chase", "usaa"])
def test_no_row_is_doubled_or_lost(bank, seed, tmp_path, monkeypatch):
    trial = Trial(bank, seed, tmp_path, monkeypatch)
    rng, trial.today, trial.fails = trial.rng, START + timedelta(30), 0.2

    def truth():
        return Counter((str(day), cents) for day, cents, _ in trial.posted())

    for _ in range(8):
        trial.today += timedelta(rng.choice([0, 1, 3, 20]))
        if rng.random() < 0.5:
            trial.export()
        assert trial.sync(live=rng.random() < 0.7, full=rng.random() < 0.2) <= truth()
    trial.fails = 0
    assert (trial.sync(live=True), trial.gaps) == (truth(), [])
    assert trial.sync(live=False, full=True) == truth()


def test_downloads_that_a_later_one_repeats_do_not_pile_up(tmp_path, monkeypatch):
    trial = Trial(Chase(), 1, tmp_path, monkeypatch)
    for days in (30, 40, 50):
        trial.today = START + timedelta(days)
        monkeypatch.setattr(Ranges, "_reach", lambda _, at: visit.Period(START, at.today))
        assert trial.sync(live=True, full=True).total() == len(trial.posted())
    assert (trial.gaps, len(list(tmp_path.glob("work/downloads/*/*")))) == ([], 2)


def test_like_steps_give_up_together_but_not_always_the_same_ones(tmp_path, monkeypatch):
    trial, tried, done = Trial(Chase(), 1, tmp_path, monkeypatch), [], set()
    monkeypatch.setattr(visit, "random", random.Random(1))

    def do(number):
        tried.append(number)
        if number < broken:
            raise PageError("selector_missing", "")
        done.add(number)

    def steps(_):
        left = (number for number in range(8) if number not in done)
        return [visit.Step("transactions", str(n), partial(do, n), kind="alike") for n in left]

    monkeypatch.setattr(trial.module, "steps", steps)
    broken = 8
    trial.sync(live=True)
    assert (len(tried), trial.gaps) == (3, ["selector_missing"] * 8)
    broken = 3
    for _ in range(3):
        trial.sync(live=True)
    assert (done, len(trial.gaps)) == ({3, 4, 5, 6, 7}, 3)
