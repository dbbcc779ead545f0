"""Tables that were brought up to date are those of a build from nothing."""

import random
import shutil

from pdpp_pipeline.joins import people
from pdpp_pipeline.joins.payments import corrections as payment_corrections
from pdpp_pipeline.joins.people import corrections
from pdpp_pipeline.joins.tables import JOIN_OF, Joined
from tests.in_process import pdpp
from tests.joins.money import add_bank, row
from tests.joins.sources import add_directory, add_mailbox, letter, member
from tests.support import delete, record, stream

OF_PEOPLE, OF_PAYMENTS = ("people", "identities", "participants"), ("payments", "timeline")
NAMES = ["Ada Quill", "Bo Marsh", "Cy Thorne"]
ADDRESSES = [
    (f"{name.lower().replace(' ', '.')}@{domain}.example", name)
    for name in NAMES
    for domain in ("one", "two")
]


def everything(bench, tables):
    joined = Joined(bench.home)
    with joined.open(*tables) as db:
        rows = [db.sql(f"FROM {name} ORDER BY ALL").to_arrow_table() for name in tables]
    return [each.to_pylist() for each in rows], joined.checks(JOIN_OF["people"]), joined.problems


def from_nothing(bench, tables):
    """Leaves the home's own files for the next update."""
    kept, aside = bench.home.root / "joined", bench.folder / "aside"
    kept.rename(aside)
    built = everything(bench, tables)
    shutil.rmtree(kept)
    aside.rename(kept)
    return built


def add_diary(bench):
    """The owner's events, which name no account."""
    meanings = {"items": {"event": {"time": "at", "from_owner": {"value": True}}}}
    return bench.add(stream(when="at"), name="diary", top={"x_pdpp_meanings": meanings})


def test_after_any_changes_and_corrections(bench):
    chance = random.Random(3)
    mail, chat, diary, bank = (a(bench) for a in (add_mailbox, add_directory, add_diary, add_bank))

    def when():
        return f"20{chance.randint(10, 25)}-03-14T09:00:00Z"

    def any_letter(key):
        (sender, name), (to, _) = chance.sample(ADDRESSES, 2)
        return letter(str(key), sender, name, [to] * (chance.random() < 0.1), when())

    def change_mail():
        mail.send(
            any_letter(chance.randrange(40)), any_letter(99), delete(str(chance.randrange(9)))
        )

    def change_diary():
        diary.send(record(str(chance.randrange(2)), at=when()))

    mail.send(*map(any_letter, range(60)))
    steps = [
        change_mail,
        change_mail,
        change_diary,
        lambda: chat.send(member("U1", "Bo Marsh", ADDRESSES[2][0])),
        lambda: corrections.split(bench.home, [ADDRESSES[3][0]]),
        lambda: pdpp(bench, "forget", "mail.items", "50", "--yes"),
    ]
    chance.shuffle(steps)
    for step in (*steps, lambda: diary.send(delete("0"), delete("1"))):
        before = everything(bench, OF_PEOPLE)
        step()
        assert before != everything(bench, OF_PEOPLE) == from_nothing(bench, OF_PEOPLE)

    bank.send(row(0, -450, "JUNIPER COFFEE", key="changed"), row(0, -1, "FEE", key="gone"))
    payment_corrections.rename(bench.home, bench.column("SELECT id FROM payments")[0], "Cafe")
    bank.send(row(1, -900, "TEA"), row(0, -460, "JUNIPER", key="changed"), delete("gone"))
    assert everything(bench, OF_PAYMENTS) == from_nothing(bench, OF_PAYMENTS)


def test_events_that_name_no_account_link_no_one_anew_unless_the_memo_is_damaged(
    bench, monkeypatch
):
    linked, link = [], people.link
    monkeypatch.setattr(people, "link", lambda evidence: linked.append(1) or link(evidence))
    add_mailbox(bench).send(letter("a", *ADDRESSES[0]))
    diary, owners = add_diary(bench), "SELECT sent_count FROM people WHERE is_owner"
    assert bench.column(owners) == []
    diary.send(record("a", at="2025-03-14T09:00:00Z"))
    assert bench.column(owners) == [1] and len(linked) == 1
    for path in (bench.home.root / "joined").rglob("memo-*"):
        path.write_bytes(bytes(path.stat().st_size))
    diary.send(record("b", at="2025-03-15T09:00:00Z"))
    assert bench.column(owners) == [2] and len(linked) == 2
