"""ChatGPT's live mode, in a real browser, against its stand-in."""

import json
import random

import pytest

from pdpp_pipeline.connectors.chatgpt.stand_in import (
    BROKEN,
    CHALLENGE,
    THROTTLED,
    ChatGpt,
    invented_chat,
)
from pdpp_pipeline.connectors.kit.browser.stand_in import Reply
from tests.connectors.harness import write
from tests.connectors.planting import Planter, unrecognised
from tests.connectors.test_chatgpt import CLASSIC, export, members
from tests.connectors.test_chats_accounted import everything_stored
from tests.in_process import pdpp

pytestmark = pytest.mark.system


def many(count):
    return ChatGpt([invented_chat(f"c{number:02}", -number) for number in range(count)])


def reads(site):
    """Takes the requests so far, and gives those for chats."""
    requests, site.requests = site.requests, []
    return [line.split("/", 2)[2] for line in requests if "/batch" in line or "ion/" in line]


def gaps(gpt):
    return sorted((gap["reason"], gap.get("record_key") or gap["ground"]) for gap in gpt.gaps)


def test_the_whole_account_is_read_and_then_only_what_changed(connect_live):
    site = ChatGpt()
    gpt = connect_live("chatgpt", site)
    gpt.sync()
    assert {k: (r["is_archived"], r["gizmo_id"]) for k, r in gpt.lake["conversations"].items()} == {
        "leeks": (False, None),
        "compost": (True, None),
        "seeds": (False, "g-p-allotment"),
    }
    assert gpt.counts()["messages"] == 6
    assert gpt.row("memories")["updated_at"] == "2025-06-01T00:00:00.000Z"
    assert gpt.row("custom_instructions", enabled=True)["response_style"] == "Be brief."
    assert gpt.row("projects", name="Allotment")["instructions"] == "Clay."
    assert gpt.row("custom_gpts", display_name="Pest finder")["tools"] == ["browser"]
    assert gpt.row("shared_conversations")["created_at"] == "2025-06-15T15:06:40.250Z"
    assert (gpt.findings(), gpt.rows("unrecognised")) == ([], [])
    assert reads(site) == ["conversations/batch"]

    site.chats["leeks"]["is_archived"] = True  # Its time stays.
    site.too_big_for_a_batch = set(site.chats)
    del site.chats["compost"]
    site.memories.clear()
    run = gpt.sync(delete_absent=True)
    assert reads(site) == ["conversations/batch", "conversation/leeks"]
    assert run.sent == {"conversations": 1}
    assert run.deleted == {"conversations": 1, "messages": 2, "memories": 1}
    assert (gpt.sync().records, reads(site)) == ([], [])


def test_long_lists_that_shift_a_token_that_lapses_and_a_passing_429(connect_live):
    site = many(25)
    site.page_size = 4
    site.projects = [{"gizmo": {"id": f"g-p-{n}", "display": {"name": "P"}}} for n in range(5)]
    site.chats |= {f"p{n}": invented_chat(f"p{n}", n, gizmo_id="g-p-4") for n in range(6)}

    def reply_after_a_chat_jumps(request):
        site.chats["c20"]["update_time"] += 1000
        return site.page(request)

    site.fail("conversations.*offset=8", reply_after_a_chat_jumps, times=1)
    site.fail("batch", site.lapse_token, after=1, times=1)
    site.fail("archived", THROTTLED, times=2)
    gpt = connect_live("chatgpt", site)
    gpt.sync()
    assert gpt.lake["conversations"].keys() == site.chats.keys()
    assert (gpt.counts()["projects"], gpt.findings(), site.tokens_given) == (5, [], 2)


def test_chats_that_cannot_be_read_are_gaps_until_they_can(connect_live):
    site = many(4)
    site.too_big_for_a_batch = {"c00", "c01"}
    site.chats["c02"]["mapping"] = None
    site.chats["c03"]["current_node"] = "gone"
    site.fail("conversation/c00", BROKEN)
    gpt = connect_live("chatgpt", site)
    gpt.sync()
    assert gpt.lake["conversations"].keys() == {"c01", "c03"}
    dangling = ("missing_node", "chats on the site")
    assert gaps(gpt) == [dangling, ("server_error", "c00"), ("unexpected_reply", "c02")]
    (kept,) = (gpt.work_dir / "kept-pages").iterdir()
    assert "About c02" in kept.read_text()

    site.faults.clear()
    site.chats["c02"] = invented_chat("c02")
    gpt.sync()
    assert (gpt.counts()["conversations"], gaps(gpt)) == (4, [dangling])


def test_a_run_that_is_stopped_keeps_what_it_read_and_the_next_goes_on(connect_live):
    site = many(33)
    gpt = connect_live("chatgpt", site)
    stops = {10: THROTTLED, 20: site.end_session, 30: CHALLENGE}
    for landed, fault in stops.items():
        code = "rate_limited" if fault is THROTTLED else "login_needed"
        site.fail("batch", fault, after=1)
        gpt.sync(fails=code)
        assert gpt.counts()["conversations"] == landed
        assert gaps(gpt) == [(code, f"c{number}") for number in range(landed, 33)]
        site.faults, site.requests, site.signed_in = [], [], True
    gpt.sync()
    assert reads(site) == ["conversations/batch"]
    assert (gpt.counts()["messages"], gpt.findings()) == (66, [])


def test_a_site_that_goes_down_is_not_asked_for_every_chat(connect_live):
    site = many(30)
    site.fail("batch|conversation/|limit=1&", BROKEN)
    gpt = connect_live("chatgpt", site)
    gpt.sync(fails="server_error")
    assert (len(gpt.gaps), len(set(reads(site)))) == (30, 3)


def test_the_owner_is_shown_the_sign_in_and_must_come_back_to_the_same_account(connect_live):
    site = ChatGpt()

    def sign_in(prompt):
        assert site.requests[-1] == "GET /auth/login"
        site.signed_in = True
        return {}

    site.fail("batch", site.end_session, times=1)
    gpt = connect_live("chatgpt", site, window=True)
    assert gpt.sync(answer=sign_in).sent["conversations"] == 3
    site.workspace = "workspace-of-the-firm"
    assert gpt.sync(full=True, fails="other_account").records == []


def test_an_account_that_shares_nothing_with_the_exports_is_refused(connect_live):
    site = ChatGpt()
    gpt = connect_live("chatgpt", site, path=CLASSIC)
    assert gpt.sync(fails="other_account").sent["conversations"] == 4
    site.chats |= {chat["id"]: chat for chat in json.loads(members(CLASSIC)["conversations.json"])}
    gpt.sync()
    assert (gpt.counts()["messages"], gpt.findings()) == (29, [])
    assert gpt.lake["memories"].keys() == {"memory-1"}  # The export quotes it too.


def test_replies_of_another_form_are_gaps_and_never_empty_lists(connect_live):
    site = ChatGpt()
    gpt = connect_live("chatgpt", site, delete_absent=True)
    gpt.sync()
    site.fail("memories|archived", lambda _: Reply.json({"data": [], "echo": site.token}))
    site.fail("gizmos/mine|user_system", Reply.json({"detail": "No"}, 403))
    site.shares = [{"title": "A link with no id"}]
    site.projects[0]["gizmo"]["gizmo"]["motto"] = "It names invented-bearer-2 too"
    run = gpt.sync()
    assert gaps(gpt) == [
        ("malformed_item", "list of shared links"),
        ("unexpected_reply", "list of archived chats"),
        ("unexpected_reply", "list of memories"),
    ]
    assert (run.deleted, len(run.left_out), len(unrecognised(gpt))) == ({}, 2, 2)
    said = json.dumps(run.outcome.messages) + run.outcome.stderr
    assert b"invented-bearer" not in everything_stored(gpt) + said.encode()


def test_sentences_planted_in_replies_land(connect_live):
    site, planter = ChatGpt(), Planter(1)

    def planted(request):
        reply = site.page(request)
        value = planter.in_json(json.loads(reply.body), 8, type_keys=("content_type",))
        return Reply.json(value) if reply.status == 200 else reply

    site.fail("backend-api/(?!accounts)", planted)
    gpt = connect_live("chatgpt", site)
    gpt.sync()
    assert len(planter.planted) > 40
    assert planter.lost(gpt) == []


def test_exports_and_the_site_make_one_table_in_any_order(connect_live, tmp_path):
    rng = random.Random(1)

    def versions(source):
        for key in rng.sample("stuvwxyz", 6):
            chat = invented_chat(key, rng.choice((0, 0.5, 1, 2)), title=source)
            saved = {"content_type": "text", "parts": [rng.choice(("Grows leeks.", "Keeps bees."))]}
            message = {"author": {"role": "assistant"}, "recipient": "bio", "content": saved}
            chat["current_node"] = node = rng.choice("ab")
            chat["mapping"][node] = {"message": message, "parent": "answer"}
            yield chat

    site = ChatGpt(list(versions("live")))
    exported = {name: list(versions(name)) for name in ("a.zip", "b.zip")}
    write(tmp_path, {n: export(*chats, account=site.user) for n, chats in exported.items()})
    first = connect_live("chatgpt", site, path=tmp_path)
    first.sync()

    other = connect_live("chatgpt", site)
    other.sync(lose=rng.choice(("cursors", "everything")))
    for name in rng.sample(sorted(exported), 2):
        other.sync(live=False, path=tmp_path / name)
    other.sync(live=True)
    assert other.lake == first.lake
    assert sorted(row["content"] for row in first.rows("memories")) == [
        "Grows leeks.",
        "Keeps bees.",
    ]
    for key, chat in site.chats.items():
        times = [c["update_time"] for chats in exported.values() for c in chats if c["id"] == key]
        is_latest = int(chat["update_time"]) >= int(max(times, default=0))
        assert (first.row("conversations", id=key)["title"] == "live") == is_latest


def test_a_sync_reaches_the_artifacts_and_leaves_no_token_in_the_home(bench, chromium):
    with ChatGpt().serving() as site:
        options = ("live=true", f"base_url={site.url}", "pace_seconds=0")
        settings = [word for option in options for word in ("--set", option)]
        pdpp(bench, "add", "gpt", "chatgpt", "--browser-cdp-url", chromium, *settings)
        bench.pdpp("sync", "gpt")
    assert bench.column("SELECT content FROM artifacts ORDER BY stream") == [
        "Name pests.",
        "I keep an allotment.\n\nBe brief.",
        "Grows leeks.",
        "Clay.",
    ]
    assert bench.files_with("invented-bearer") == []


def test_the_session_in_other_forms(connect_live):
    """The token is in the page alone, and the account has no workspaces to choose from."""
    site = ChatGpt()
    site.token, site.workspace = "invented-bearer-in-the-page", None
    embedded = json.dumps({"session": {"accessToken": site.token}})
    page = f'<script id="client-bootstrap" type="application/json">{embedded}</script>'
    site.fail("GET /$", Reply(page, headers={"Set-Cookie": "_account=personal"}))
    site.fail("auth/session", Reply.json({"user": {"id": site.user}}))
    assert connect_live("chatgpt", site).sync().sent["conversations"] == 3
