"""Which accounts are one person, and the owner's corrections."""

import shutil

import pytest

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.joins.people import corrections
from pdpp_pipeline.joins.people.names import full_name
from tests.in_process import pdpp
from tests.joins.sources import add_directory, add_mailbox, card, groups, letter, member


def letters(*senders):
    return [letter(f"{address} {name}", address, name) for name, address in senders]


@pytest.mark.parametrize(
    "text",
    ["Zoë O'Neil", "ONEIL, ZOE", "Dr. Zoe M. O’Neil", "Zoe ONeil (she/her)", "Zoe O'Neil, PhD"],
)
def test_spellings_of_one_name(text):
    assert full_name(text).key == ("zoe", "oneil")


@pytest.mark.parametrize(
    "text", ["Zoe", "Zoe O.", "Customer Support", "Zoe Neil via List", "Al & Zoe Neil", "z@x.y", ""]
)
def test_what_is_no_full_name(text):
    assert full_name(text) is None


def test_evidence_joins(bench):
    add_mailbox(bench).send(
        letter("1", "me@home.example", sent=True),
        letter("2", "Robin@Work.example", sent=True, to=["me+shop@home.example"]),
        *letters(
            ("Robert Tan", "bob@work.example"),
            ("Bob", "bob+news@work.example"),
            ("Octo", "12+OctoCat@users.noreply.github.com"),
            ("QUILL, ADA", "aquill@one.example"),
            ("Ada Quill", "ada.quill@two.example"),
            ("Ines Ruiz", "ines.ruiz@two.example"),
            ("Kit Moss", "km77@two.example"),
            ("Uma Roy", "uma@work.example"),
            *(("Gil Ames", address) for address in ("gil@ames.example", "gil@one.example")),
        ),
    )
    add_directory(bench).send(
        member("U1", "Bob Tan", "BOB@work.example"),
        member("V1", "Robert Tan", "bob@work.example", team="T2"),
        member("U2", "Inés Ruiz"),
        member("U3", "Uma Roy"),
        member("U4", "Al Day", "al@work.example"),
        member("U5", "Robin Vale", "robin@work.example"),
        member("octocat", None, kind="github"),
        card("c", "Kit Moss", ["km77@two.example", "kit@three.example"], ["+1 (555) 010-2233"]),
    )
    assert groups(bench) == [
        ["+15550102233", "kit@three.example", "km77@two.example"],
        ["12+octocat@users.noreply.github.com", "octocat"],
        ["U1", "V1", "bob+news@work.example", "bob@work.example"],
        ["U2", "ines.ruiz@two.example"],
        ["U3", "uma@work.example"],
        ["U4", "al@work.example"],
        ["U5", "me+shop@home.example", "me@home.example", "robin@work.example"],
        ["ada.quill@two.example", "aquill@one.example"],
        ["gil@ames.example", "gil@one.example"],
    ]
    query = "SELECT name FROM people JOIN identities ON id = person_id WHERE certainty = 'likely'"
    assert sorted(bench.column(query)) == ["Ada Quill", "Gil Ames", "Inés Ruiz", "Uma Roy"]
    assert bench.column("SELECT identity_count FROM people WHERE is_owner") == [4]


def test_doubts_join_no_one(bench):
    add_mailbox(bench).send(
        letter("both", "x@one.example", to=["eve.park@one.example", "epark@two.example"]),
        *letters(
            *(("Eve Park", address) for address in ("eve.park@one.example", "epark@two.example")),
            ("Sam Lee", "sam.lee@one.example"),  # One of two in the workspace, or neither.
            ("Ada Quill", "ada.quill@one.example"),
            ("Ada Quill", "bluebird@two.example"),
            ("Ada Quill", "notifications@host.example"),
            ("Ada Quill via Choir", "choir@lists.example"),
            ("Al B. Cruz", "al.cruz@one.example"),
            ("Al R. Cruz", "acruz@two.example"),
            ("Jo Diaz", "jo.diaz@one.example"),
            ("Jo Diaz", "jo.diaz2@one.example"),
            *(("Customer Support", f"customer.support@{n}.example") for n in ("one", "two")),
            *(("Max", f"max@{n}.example") for n in ("one", "two")),
            ("Ann Fox", "den+ann@one.example"),
            ("Tom Fox", "den+tom@one.example"),
            *((None, f"reply+{n}@host.example") for n in (1, 2)),
        ),
    )
    add_directory(bench).send(
        member("U1", "Sam Lee"),
        member("U2", "Sam Lee"),
        member("U3", "Lia Wu", "front@one.example"),
        member("V3", "Ned Orr", "front@one.example", team="T2"),
        card("1", "Uma Roy", phones=["555 010 9999"]),
        card("2", "Vic Roy", ["vic@one.example"], ["555 010 9999"]),
        card("3", "Pat and Gil Ames", ["pat@one.example", "gil@one.example"]),
    )
    assert groups(bench) == []
    listed = pdpp(bench, "people", "--json")["data"]
    assert not {"choir@lists.example", "Customer Support"} & {each["name"] for each in listed}


def test_ids_and_corrections_outlive_syncs_and_rebuilds(bench):
    def ids():
        return {r["value"]: r["person_id"] for r in bench.sql("FROM identities")}

    mail, home = add_mailbox(bench), bench.home
    mail.send(*letters(("Ada Quill", "quill.ada@two.example"), ("Bo", "bo@two.example")))
    first = ids()
    older = letter("old", "ada.quill@one.example", "Ada Quill", at="2001-01-01T00:00:00Z")
    mail.send(older, *letters(("Bo", "b@one.example")))
    assert ids()["ada.quill@one.example"] == first["quill.ada@two.example"]
    with pytest.raises(UsageError, match="could be 2 people"):
        corrections.rename(home, "Bo", "Bo Nix")
    mail.send(letter("quill.ada@two.example Ada Quill", "quill.ada@two.example", "Ada Q. Quill"))
    assert ids()["ada.quill@one.example"] == first["quill.ada@two.example"]
    corrections.join(home, ["bo@two.example", "B@one.example"])
    corrections.rename(home, "bo", "Bo Nix")
    corrections.split(home, ["ada.quill@one.example"])
    corrected = ids()
    mail.send(*letters(("Ada Quill", "ada.quill@one.example"), (None, "b@one.example")))
    pdpp(bench, "rebuild", "mail")
    shutil.rmtree(home.root / "joined")
    assert ids() == corrected and first.items() <= corrected.items()
    assert groups(bench) == [["b@one.example", "bo@two.example"]]
    assert "you joined them" in pdpp(bench, "people", "Bo Nix")
    assert "example" not in home.journal("mail").read_text()
