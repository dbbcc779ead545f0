"""The owner's pages, held to what the commands say."""

import html
import random
import re

from pdpp_pipeline.home.web_address import ticket_of
from pdpp_pipeline.joins.tables import Joined
from pdpp_pipeline.reading.archive_requests import open_requests
from pdpp_pipeline.reading.browsing import browsing
from tests.in_process import pdpp
from tests.joins.sources import add_mailbox, letter
from tests.support import delete
from tests.web import life
from tests.web.life import ORIGIN, Visitor, words

GAP = "bank.items has a gap from 2025-02-01 to 2025-02-28 (period_not_covered)."


def hatched(page):
    columns = re.findall(r"(?s)<title>([^<:]*):[^<]*</title>(.*?)</a>", page)
    return [period for period, shapes in columns if 'class="gap"' in shapes]


def test_a_new_home_says_how_to_begin(bench):
    site = Visitor(bench.home)
    for path in ("", "search?q=x", "timeline", "people", "money", "data"):
        assert "pdpp import ~/Downloads" in site.page(path), path
    pdpp(bench, "request", "amazon", "--no-open")
    (waiting,) = open_requests(bench.home)
    assert words(waiting.text) in words(site.page(""))


def test_the_home_page_draws_the_years_and_says_what_needs_the_owner(bench):
    mail, site = add_mailbox(bench), Visitor(bench.home)
    assert "It has never run" in site.page("")
    mail.send(
        letter("a", "bo@example.org"), letter("b", "bo@example.org", at="2025-05-01T00:00:00Z")
    )
    page = site.page("")
    assert "March 2025: 1 event." in page and "April 2025: 0 events." in page
    mail.send(letter("c", 7, at="9999-12-31T23:59:59Z"), error={"message": "The disk fell off."})
    page = site.page("")
    assert "The disk fell off." in words(site.follow(page, "See the cause"))
    (finding,) = [f for f in mail.audit() if f.check == "values_match_schema"]
    assert words(finding.message) in words(page)


def test_a_gap_is_drawn_on_its_own_days(site):
    assert hatched(site.page("")) == hatched(site.page("money")) == ["February 2025"]
    february = site.page("timeline?on=2025-2")
    assert len(hatched(february)) == 28 and f'class="gap-notice">{GAP}' in february
    assert not hatched(site.page("timeline?on=2025-03"))


def test_the_timeline_has_what_the_command_has_in_pages(site, lived):
    page = site.page("timeline?on=2025-03-14")
    events = pdpp(lived, "timeline", "2025-03-14", "--json")["data"]
    assert f"{len(events)} events" in page and "@Di Potter *glaze*" in page
    assert "Lunch?" not in page and "Lunch?" in site.follow(page, "Later")
    assert "Lunch?" not in site.follow(site.follow(page, "Later"), "gmail")
    assert "-25.00 USD" in site.page("timeline?on=2025-03-02")


def test_a_person_has_their_events_from_every_source(site):
    page = site.follow(site.page("people?name=BO@"), "Bo Tester")
    assert "bo@example.org" in page and "U1" in page and "Reply 119." in page
    assert "The hike" in site.follow(page, "Earlier") and "Tax" not in page


def test_search_marks_groups_and_narrows(site):
    def titles(query):
        page = site.page(f"search?{query}")
        return sorted(
            words(t).removeprefix("Re: ") for t in re.findall(r"(?s)<h2 dir.*?</h2>", page)
        )

    page = site.page("search?q=boots")
    assert (
        "Bring <mark>boots</mark>" in page
        and "bo@example.org" not in page
        and "<b>Really" not in page
    )
    assert titles("q=boots") == ["Tax", "The hike"]
    assert titles("q=boots&person=Cy") == titles("q=boots&from=2025-03-03") == ["Tax"]
    assert titles("q=boots&attachment=1") == ["The hike"]
    assert titles("q=boots&source=slack") == titles("q=sourdough+bread&mode=words") == []
    assert titles("q=sourdough+bread") == ["Sourdough timing"]
    assert "no day, month or year" in site.page("search?q=boots&from=soon", 400)
    assert "@Di Potter" in site.page("search?q=glaze")


def test_money_adds_up_as_the_command_does_and_leads_to_an_orders_items(site, lived):
    page = site.page("money?currency=USD")
    for row in pdpp(lived, "spending", "--json")["data"]:
        assert (f": {row['spent'] / 100:,.2f} USD." in page) == (row["currency"] == "USD")
    assert "<h1>62.00 USD" in page and GAP in page and "Payroll" not in page
    assert "<h1>700 JPY" in site.follow(page, "JPY")
    assert "<h1>50.00 USD" in site.follow(page, "River")
    payment = site.page("open/bank/items?key=charge")
    assert "Order A" in payment and "A-0 25.00 USD" in words(payment)


def test_confirming_and_rejecting_are_the_commands_decisions(bench, monkeypatch):
    life.add_money(bench)
    site = Visitor(bench.home)
    links = "SELECT key || ' ' || certainty FROM payment_links WHERE source = 'order' ORDER BY key"
    assert bench.column(links) == ["A likely", "B likely"]
    assert site.post("matches", data={"decision": "confirm_payment"}).status_code == 403
    page = site.press(site.page("matches"), "Confirm")
    assert "are confirmed." in page and "B owner" in bench.column(links)
    page = site.page("open/bank/items?key=charge")
    with monkeypatch.context() as patch:
        patch.setitem(vars(bench.home), "is_read_only", True)  # Root ignores permissions.
        assert "Nothing was changed. The home" in site.press(page, "Reject")
        assert "disabled" in site.page("open/bank/items?key=charge") and "5 events" in site.page("")
    assert "is now apart from A." in site.press(page, "Reject")
    assert bench.column(links) == ["B owner"]


def test_any_streams_rows_lead_to_their_bytes(site):
    page = site.page("data/slack/messages")
    assert "Reply 49." in page and "Reply 50." in site.follow(page, "Next")
    row = site.follow(site.page("data/slack/messages?where=user_id=U2"), "bytes")
    assert '"text": "Lunch?"' in html.unescape(row)
    assert (
        "Lunch?" in re.search(r'(?s)class="line focus".*?</div>', site.follow(row, "its trace"))[0]
    )
    assert "Di Potter" in site.follow(row, "U2")
    assert "Did you mean" in site.page("data/slack/messages?where=txet=a", 400)


def test_a_wrong_address_is_explained(site):
    for path in (
        *("timeline?on=2025-13", "timeline?on=9999", "timeline?after=9999999999999999999999_1"),
        *("money?on=soon", "money/pay_0", "people/nobody", "people?page=0", "matches?issue=x"),
        *("thread/gmail/messages?key=%00'", "thread/bank/items?key=charge", "data/gmail/nothing"),
        *("data/gmail/messages/row?key=x", "files/gmail/..", "open/nobody/items"),
    ):
        assert "Cannot show this" in site.page(path, 404)


def test_the_index_follows_the_timeline_through_changes_damage_and_forgetting(bench):
    mail, chance = add_mailbox(bench, timezone="Pacific/Auckland"), random.Random(2)

    def some(count):
        for number in chance.sample(range(60), count):
            at = f"2025-{chance.randint(1, 4):02}-28T{chance.choice([10, 11]):02}:00:00Z"
            sender, to = (f"p{chance.randrange(3)}@example.org" for _ in range(2))
            yield letter(f"k{number}", sender, to=[to], at=at, subject=f"subject{number}x")

    def agrees():
        with browsing(Joined(bench.home)) as browser:
            keys, page = [], None
            while page is None or page.next_cursor:
                page = browser.events((None, None), 7, cursor=page and page.next_cursor)
                keys += [event.key for event in page.events]
            assert sorted(keys) == bench.column("SELECT key FROM timeline ORDER BY ALL")
            month = "strftime(timezone('Pacific/Auckland', occurred_at), '%Y-%m')"
            for row in bench.sql(f"""SELECT person_id AS id, {month} AS month,
                    count(DISTINCT key) AS events FROM participants GROUP BY ALL"""):
                counts = browser.counts("month", row["month"], row["id"])
                assert counts == {row["month"]: {"mail": row["events"]}}
        return keys

    mail.send(*some(40))
    mail.send(*some(3), delete(agrees()[0]))
    key = agrees()[0]
    (index,) = bench.home.root.rglob("events.sqlite")
    index.write_bytes(b"not a database" * 100)
    agrees()
    pdpp(bench, "forget", "mail.items", key, "--yes")
    assert not bench.files_with(f"subject{key[1:]}x") and key not in agrees()


def test_a_ticket_opens_the_pages_once(bench):
    site = Visitor(bench.home)
    for ticket, status in (("a", 200), ("a", 401), ("b", 200)):
        site.cookies.clear()
        assert site.get(f"{ORIGIN}/pdpp/?token={ticket_of('token', ticket)}").status_code == status
    site.cookies.clear()
    assert site.get(f"?token={ticket_of('another', 'c')}").status_code == 401
