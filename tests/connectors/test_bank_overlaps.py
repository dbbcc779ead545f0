"""No form, order or overlap of files counts a payment twice, or puts it in the wrong account."""

import json
import random
import tarfile
from collections import Counter
from datetime import timedelta
from pathlib import Path

import pytest

from pdpp_pipeline.home.settings.connection import BUILT_IN
from tests.connectors.bank_files import (
    between,
    chase_card,
    day,
    figures,
    history,
    pdf,
    plain,
    qfx,
    rows_of,
    usaa_csv,
    usaa_statement,
)
from tests.connectors.harness import write

DATA = Path(__file__).parents[1] / "data/banks"
USAA = BUILT_IN / "usaa/fixtures"
START = day("2025-01-01")


def mixed_folder(folder):
    """A checking account's files, a card's statement and the card's export, all in one place."""
    paths = [*USAA.glob("[ho]*/checking-4321/*"), *USAA.glob("healthy/credit-card-8765/*")]
    files = {path.name: path.read_bytes() for path in paths if "2025-02" not in path.name}
    card = (USAA / "older/credit-card-8765/bk_download.csv").read_bytes()
    return write(folder, files | {"bk_download (3).csv": card})


def by_account(bank):
    return {account: figures(bank, account_id=account) for account in bank.lake["accounts"]}


def unplaced(bank):
    gaps = (gap for gap in bank.gaps if gap["reason"] == "account_unknown")
    return sorted(gap["locator"].rpartition("/")[2] for gap in gaps)


def business_card(rows):
    header, *lines = chase_card([row[:3] for row in rows]).splitlines()
    cards = [row[3] for row in reversed(rows)]
    return "\n".join([f"Card,{header}", *map(",".join, zip(cards, lines, strict=True)), ""])


def old_card(rows):
    lines = [f"SALE,{d:%m/%d/%Y},{d:%m/%d/%Y},{text[:9]},{plain(c)}" for d, c, text, _ in rows]
    return "\n".join(["Type,Trans Date,Post Date,Description,Amount", *lines[::-1], ""])


def legacy_usaa(rows):
    return "".join(f"posted,,{d:%m/%d/%Y},,POS {t},Misc,{plain(c)}\n" for d, c, t in rows[::-1])


def download(rng, rows):
    """A random run of days, of which the last may be unfinished."""
    first = rng.choice(rows)[0]
    part = between(rows, first, first + timedelta(rng.randrange(3, 25)))
    return part[: max(1, len(part) - rng.randrange(3))]


def in_three_syncs(bank, rng, folder, files):
    names = rng.sample(sorted(files), len(files))
    for turn in range(3):
        part = write(folder, {name: files[name] for name in names[turn::3]})
        bank.sync(path=part, check_totals=turn == 2)


def amounts(rows):
    return Counter((str(row[0]), row[1]) for row in rows)


def landed(bank, account):
    return amounts((r["date"], r["amount"]) for r in bank.rows("transactions", account_id=account))


@pytest.mark.parametrize("step", [1, -1])
def test_a_download_without_the_card_column_repeats_one_with_it(connect, step):
    bank = connect("chase")
    for path in sorted((DATA / "card-column-dropped-overlap").iterdir())[::step]:
        bank.sync(path=path)
    assert (by_account(bank), bank.gaps) == ({"7310": (4, -7525)}, [])
    assert figures(bank, card="7310") == (3, -6275)


def test_only_what_both_files_show_tells_rows_apart(connect, tmp_path):
    edges = rows_of(("2025-01-01", -1, "FIRST"), ("2025-01-09", -2, "LAST"))
    fifth = day("2025-01-05")

    def around(text):
        return [edges[0], (fifth, -500, text), edges[1]]

    pairs = {
        "1111": [business_card([(fifth, -500, "CAFE", card)]) for card in ("0001", "0002")],
        "2222": [chase_card(around(text)) for text in ("CAFE", "TAXI")],
        "3333": [chase_card(around(text)) for text in ("Corner Cafe", "CORNER CAFE #12")],
        "4444": [chase_card([(fifth, -500, text)]) for text in ("CAFE", "CAFE ROMA")],
    }
    files = {
        f"Chase{account}_Activity ({n}).csv": text
        for account, pair in pairs.items()
        for n, text in enumerate(pair)
    }
    download = qfx(START, day("2025-01-10"), 0, around("CAFE"), account="5555")
    files |= {"a.qfx": download, "b.qfx": download.replace("<FITID>", "<FITID>9")}
    bank = connect("chase", path=write(tmp_path, files))
    bank.sync()
    counts = Counter(row["account_id"] for row in bank.rows("transactions", amount=-500))
    assert counts == {"1111": 2, "2222": 2, "3333": 1, "4444": 2, "5555": 1}


@pytest.mark.parametrize("seed", range(2))
def test_chase_files_of_every_form_in_any_order(connect, tmp_path, seed):
    rng, files, truth = random.Random(seed), {}, {}
    for account in map(str, range(1000, 1030)):
        rows = [(*row, rng.choice(["0001", "0002"])) for row in history(rng, START, 40)]
        truth[account] = Counter()
        for number in range(rng.randrange(2, 7)):
            part = download(rng, rows)
            form = rng.choices(["business", "card", "old", "qfx"], [3, 3, 1, 1])[0]
            first, last = part[0][0], part[-1][0]
            if form == "qfx":  # Downloaded long after, so its last day is whole.
                part = [row[:3] for row in between(rows, first, last)]
                text = qfx(first, last, 0, part, account, as_of=day("2025-06-01"))
                text = text.replace("<STMTRS>", "<CCSTMTRS>").replace("</STMTRS>", "</CCSTMTRS>")
            elif form == "card":
                text = chase_card([row[:3] for row in part])
            else:
                text = business_card(part) if form == "business" else old_card(part)
            files[f"Chase{account}_Activity ({number}).csv"] = text
            truth[account] |= amounts(part)
    bank = connect("chase")
    in_three_syncs(bank, rng, tmp_path, files)
    assert {account: landed(bank, account) for account in truth} == truth
    together = connect("chase", path=tmp_path)
    together.sync()
    assert together.lake == bank.lake


@pytest.mark.parametrize("seed", range(2))
def test_usaa_files_of_every_form_in_any_order(connect, tmp_path, seed):
    rng, files, truth = random.Random(seed), {}, {}
    for account in map(str, range(1000, 1012)):
        # Two forms are paired across days too, so amounts recur only within a day here.
        rows = [(d, c - d.toordinal() % 50, t) for d, c, t in history(rng, START, 40)]
        first, last = day("2025-01-10"), day("2025-01-24")
        stated = between(rows, first, last)
        files[f"{account}.pdf"] = pdf(usaa_statement(first, last, 0, stated, account))
        truth[account] = amounts(stated)
        for number in range(rng.randrange(2, 6)):
            part = download(rng, rows)
            files[f"checking-{account}/{number}.csv"] = rng.choice([usaa_csv, legacy_usaa])(part)
            truth[account] |= amounts(part)
    bank = connect("usaa")
    in_three_syncs(bank, rng, tmp_path, files)
    assert {account: landed(bank, account) for account in truth} == truth


def test_a_file_that_nothing_ties_to_an_account_is_not_guessed_into_one(connect, tmp_path):
    bank = connect("usaa", path=mixed_folder(tmp_path))
    bank.sync()
    assert by_account(bank) == {"4321": (20, 521912), "8765": (7, -64650), "unnamed": (4, 169591)}
    assert unplaced(bank) == ["bk_download (2).csv", "bk_download (3).csv"]
    assert not any("for account unnamed" in gap["message"] for gap in bank.gaps)
    for number, folder in (2, "checking-4321"), (3, "credit-card-8765"):
        (tmp_path / folder).mkdir()
        (tmp_path / f"bk_download ({number}).csv").rename(tmp_path / folder / "bk_download.csv")
    bank.sync()
    assert (by_account(bank), unplaced(bank)) == ({"4321": (24, 691503), "8765": (11, -39975)}, [])


def test_a_folders_name_does_not_vouch_for_a_cards_export_beside_its_statement(connect, tmp_path):
    bank = connect("usaa", path=mixed_folder(tmp_path / "checking-4321"))
    bank.sync()
    assert by_account(bank) == {"4321": (24, 691503), "8765": (7, -64650)}
    assert unplaced(bank) == ["bk_download (3).csv"]


def test_loose_exports_of_several_accounts_each_find_their_own(connect, tmp_path):
    rng, files, truth = random.Random(1), {}, {}
    for account in map(str, range(1000, 1004)):
        rows = [(d, -rng.randrange(1, 9999), text) for d, _, text in history(rng, START, 60)]
        last = START + timedelta(14)
        stated = between(rows, START, last)
        files[f"{account}.pdf"] = pdf(usaa_statement(START, last, 0, stated, account))
        for start in range(5, 60, 15):  # Only the first overlaps the statement.
            first = START + timedelta(start)
            files[f"{rng.random()}.csv"] = usaa_csv(between(rows, first, first + timedelta(16)))
        truth[account] = amounts(rows)
    bank = connect("usaa")
    in_three_syncs(bank, rng, tmp_path, files)
    assert {account: landed(bank, account) for account in bank.lake["accounts"]} == truth
    assert bank.gaps == []


def test_an_index_of_the_first_release_gets_the_fixes_at_its_next_sync(connect, tmp_path):
    """The archive has that release's index, lake, cursors and totals, for each of these inputs."""
    with tarfile.open(DATA / "indexes-v1.tar.gz") as archive:
        stored = {member.name: archive.extractfile(member).read() for member in archive}

    def upgraded(name, connector, path):
        bank = connect(connector, path=path)
        write(bank.work_dir, {"index.sqlite": stored[f"{name}.sqlite"]})
        before = json.loads(stored[f"{name}.json"])
        bank.lake |= before["lake"]
        bank.state, bank.totals = before["state"], before["totals"]
        wrong = by_account(bank)
        bank.sync()
        return bank, wrong

    # Its files are gone, so the rows come from the index alone.
    empty = write(tmp_path / "chase", {"Chase7310_Activity.csv": chase_card([])})
    bank, wrong = upgraded("overlap", "chase", empty)
    assert (wrong, by_account(bank)) == ({"7310": (6, -12925)}, {"7310": (4, -7525)})
    bank, wrong = upgraded("mixed", "usaa", mixed_folder(tmp_path / "mixed"))
    assert wrong == {"4321": (28, 666828), "8765": (7, -64650)}
    assert by_account(bank) == {"4321": (20, 521912), "8765": (7, -64650), "unnamed": (4, 169591)}
    bank, _ = upgraded("status", "usaa", DATA / "unknown-status")
    assert [gap["reason"] for gap in bank.gaps] == ["unknown_status"]
