"""Threads on their page and in `pdpp read`."""

import random
import re

import pytest

from pdpp_pipeline.reading.threads.mrkdwn import to_markdown
from pdpp_pipeline.reading.threads.saving import safe_name
from tests.in_process import pdpp
from tests.support import MAYBE_TEXT, record, stream
from tests.web.life import LONG_THREAD, PAGE_AS_FILE, PNG, Visitor, words


def test_any_row_of_a_mail_thread_opens_all_of_it_over_the_new_year(site):
    for stream_name, key in (("messages", "m2"), ("attachments", "map"), ("threads", "hike")):
        text = words(site.page(f"open/gmail/{stream_name}?key={key}"))
        assert "2 messages" in text and text.index("Bring boots.") < text.index("Boots it is.")
    assert "<b>Really.</b>" in text and "lost.pdf 2.0 kB · not stored" in text


def test_other_peoples_html_keeps_its_words_and_its_own_pictures_alone(site):
    page = site.page("thread/gmail/messages?key=m1")
    body = re.search(r'(?s)<div class="body".*?</div>', page)[0]
    tags = set(re.findall(r"<(\w+)", body))
    assert tags == {"div", "p", "img", "a", "details", "summary", "blockquote"}
    assert set(re.findall(r' (\w+)="', body)) == {"class", "dir", "src", "alt", "href", "rel"}
    picture, link = re.findall(r'(?:src|href)="([^"]*)"', body)
    assert picture.startswith("/pdpp/files/gmail/") and link == "https://trail.example/"
    assert "Unseen" not in body and "Not loaded: 2 pictures" in page


def test_a_picture_is_shown_and_any_other_file_is_a_download(site):
    page = site.page("thread/gmail/messages?key=m1").replace("&amp;", "&")
    links = dict(map(reversed, re.findall(r'href="/pdpp/(files/[^"]*)">([^<]+)<', page)))
    picture, other = site.get(links["map.png"]), site.get(links["../../.plan.html"])
    assert (picture.content, picture.headers["content-type"]) == (PNG, "image/png")
    assert other.content == PAGE_AS_FILE
    assert other.headers["content-disposition"] == 'attachment; filename="plan.html"'
    for claimed in ("text/html", "image/svg%2Bxml", "text/javascript"):
        headers = site.get(f"{other.url.path[6:]}?type={claimed}").headers
        assert headers["content-type"] == "application/octet-stream"
        assert "sandbox" in headers["content-security-policy"]
    site.page(links["map.png"].replace("/gmail/", "/slack/"), 404)


def test_a_chat_has_names_for_ids_and_a_long_thread_has_pages(site):
    page = site.page("thread/slack/messages?key=C1:0")
    assert "@Di Potter glaze & fire in #kiln, see notes 🔥 👍 1" in words(page)
    assert "<strong>glaze</strong>" in page and 'href="https://pots.example"' in page
    replies = re.findall(r"Reply (\d+)", page)
    while "Later" in page:
        replies += re.findall(r"Reply (\d+)", page := site.follow(page, "Later"))
    assert replies == [str(number) for number in range(1, LONG_THREAD)]
    middle = site.page("thread/slack/messages?key=C1:70")
    assert re.search(r'(?s)id="here".*?Reply (\d+)', middle)[1] == "70"
    channel = words(site.follow(middle, "The whole channel"))
    assert "119 replies" in channel and "Lunch?" in channel and "Reply 70" not in channel


def test_an_ai_chat_shows_its_current_branch_in_the_order_of_its_parents(site):
    page = site.page("open/chatgpt/conversations?key=c")
    assert re.findall("How long|Overnight|Four hours|Searched", page) == ["How long", "Overnight"]
    assert re.search(r'<p><img src="/pdpp/files/chatgpt/', page) and 'class="t-kn">import' in page
    everything = re.findall("brief|How|Overnight|Four|Searched", site.follow(page, "Show 3 more"))
    assert everything == ["brief", "How", "Four", "Searched", "Overnight"]
    assert "Four hours" in site.page('thread/chatgpt/messages?key=["c","first"]')


def test_a_manifest_with_only_a_thread_field_has_threads(bench):
    search = {"search": {"lexical_fields": ["text"], "thread_field": "room"}}
    fields = {"text": MAYBE_TEXT, "room": MAYBE_TEXT}
    rooms = {"a": "x", "b": "y", "c": "x", "d": None}
    bench.add(stream(when="at", fields=fields, query=search)).send(
        *(record(k, text=k * 3, room=room, at="2025-01-01T00:00:00Z") for k, room in rooms.items())
    )
    site = Visitor(bench.home)
    for key, expected in (("c", ["aaa", "ccc"]), ("d", ["ddd"])):
        assert re.findall("aaa|bbb|ccc|ddd", site.page(f"open/c/items?key={key}")) == expected


def test_read_prints_a_thread_and_saves_its_files_without_replacing_any(lived, tmp_path):
    (tmp_path / "map.png").write_text("mine")
    for _ in range(2):
        text = pdpp(lived, "read", "gmail.message_bodies", "m2", "--save", tmp_path, status=1)
        assert "not stored: lost.pdf" in lived.stderr
    assert "── Bo Tester <bo@example.org> · Tue 2024-12-31 23:30" in text
    assert "\\x1b[2J" in text and "\x1b" not in text
    saved = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert saved == {"map.png": b"mine", "map (2).png": PNG, "plan.html": PAGE_AS_FILE}


def test_read_takes_a_threads_id_and_says_what_it_leaves_out(lived):
    thread = pdpp(lived, "read", "chatgpt", "c", "--json")
    assert [each["author"]["name"] for each in thread["messages"]] == ["You", "ChatGPT"]
    assert "--all shows 3 more messages" in lived.stderr
    assert pdpp(lived, "read", "slack", "C1:0").count("── Bo Tester") == LONG_THREAD
    for place, key, cause in (
        ("gmail", "nothing", "No thread of gmail"),
        ("gmail.messages", "nothing", "no message with that key"),
        ("gmial", "m1", "Did you mean gmail"),
        ("bank.items", "charge", "`pdpp show`"),
    ):
        pdpp(lived, "read", place, key, status=2)
        assert cause in lived.stderr


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("~no~ 2*3*4 `*as is* :fire:`", "~~no~~ 2*3*4 `*as is* :fire:`"),
        ("<@U9> <@U9|al> <!here> <!subteam^S1|@ops>", "@U9 @al @here @ops"),
        ("see```a &lt; <http://b.example>```", "see\n```\na < http://b.example\n```"),
        ("&gt; quote\nmine &amp;lt;", "> quote\n\nmine &lt;"),
        (":wave::skin-tone-3: 10:30:15 :our_own:", "👋 10:30:15 :our_own:"),
    ],
)
def test_chat_markup(text, expected):
    assert to_markdown(text, {}) == expected


def test_no_name_leaves_its_folder_or_is_refused_by_the_disk(tmp_path):
    chance = random.Random(5)
    pieces = [*"/\\.- \x00\n:é\u202e", "..", "CON", "a.txt", "語" * 150]
    for _ in range(500):
        name = safe_name("".join(chance.choices(pieces, k=chance.randrange(6))))
        (tmp_path / name).write_text("")
        assert (tmp_path / name).parent == tmp_path and name[0] not in ".-" and name.isprintable()
    assert safe_name("", "image/png") == "attachment.png"
