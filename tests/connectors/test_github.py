"""The github connector's syncs, as a real process against servers on loopback."""

import json
import re
from copy import deepcopy

import pytest

from pdpp_pipeline.connectors.github.shapes import BY_STREAM, PULL, USER
from tests.connectors.api_server import TOKEN, OpenApi, Response
from tests.connectors.github_server import LiveGitHub, SampleGitHub, comment, error, review
from tests.connectors.planting import Planter, unrecognised
from tests.support import shared


def link(connect, server):
    github = connect("github", base_url=server.url, max_wait_seconds=0)
    github.env["GITHUB_PERSONAL_ACCESS_TOKEN"] = TOKEN
    return github


@pytest.fixture
def server():
    with LiveGitHub() as live:
        yield live


@pytest.fixture
def github(connect, server):
    return link(connect, server)


def check_replies(server):
    """The extract of GitHub's description has no comments, reviews or single gists."""
    described = re.compile(r"(?!/gists/|.*/(comments|reviews)$)")
    server.answered = [pair for pair in server.answered if described.match(pair[0].path)]
    description = json.loads(shared("public/github/openapi-extract.json").read_bytes())
    assert OpenApi(description).check(server)


def reasons(gaps):
    return sorted((gap["stream"], gap["reason"]) for gap in gaps)


def test_the_samples_give_their_figures(connect):
    with SampleGitHub() as server:
        github = link(connect, server)
        server.play("run1-full")
        assert "The token's scopes: gist, read:user, repo" in github.sync().progress
        counts = {"user": 1, "repositories": 4, "pull_requests": 2, "gists": 2}
        counts |= {"gist_files": 3, "comments": 2, "reviews": 2, "unrecognised": 0}
        assert github.counts() == counts | {"user_stats": 1, "starred": 2, "issues": 4}
        assert github.years("issues") == {2024: 2, 2025: 2}
        server.play("run2-changes")
        github.sync()
        assert github.sync().records == []
    assert github.counts() == counts | {"user_stats": 2, "starred": 1, "issues": 5}
    assert github.years("issues") == {2024: 2, 2025: 3}
    assert len(github.rows("issues", is_pull_request=True)) == 2
    pulls = github.rows("pull_requests")
    assert {row["id"]: bool(row["merged_at"]) for row in pulls} == {
        "4300000002": True,
        "4300000003": False,
    }
    assert sum(row["additions"] for row in pulls) == 150 and len(server.asked("/pulls/8")) == 1
    assert github.row("repositories", id="910000004")["name"] == "notebook"
    assert server.asked("/issues")[4].query["since"] == "2025-03-02T11:55:00Z"
    assert len(github.totals) == 6 and github.findings() == []
    check_replies(server)


def test_deletions_land_and_githubs_counts_catch_a_missing_row(github, server):
    server.page_size = 2
    for number in (2, 3, 4):
        server.add_repository(number, private=number == 4)
        server.star(number)
        server.add_gist(f"g{number}", public=number == 4)
    server.add_issue(1, pull=True)
    server.tick()
    github.sync()
    del server.repositories[4], server.stars[2], server.gists["g2"]
    assert github.sync().deleted == {"repositories": 1, "starred": 1, "gists": 1, "gist_files": 2}

    def one_short(request):
        response = server.respond(request)
        if request.query.get("per_page") == "100" and "page" not in request.query:
            items = response.body["items"] if "q" in request.query else response.body
            del items[:1]
        return response

    server.add_issue(2, pull=True, updated_at="2020-01-01T00:00:00Z")
    server.pulls.pop(2)
    server.issues = dict(reversed(server.issues.items()))
    server.intercept = one_short
    github.sync(full=True, check_totals=False)
    unmet = {total["stream"] for total, _ in github.unmet_totals()}
    assert unmet == {"repositories", "starred", "gists", "pull_requests"}
    check_replies(server)


def test_a_row_that_one_walk_skips_is_not_deleted(github, server):
    server.page_size = 1
    server.add_repository(2)
    github.sync()
    next_page = {"link": f'<{server.url}/user/repos?per_page=100&page=2>; rel="next"'}
    server.fail("/user/repos", Response([], headers=next_page))
    assert github.sync().records == []


def test_a_weaker_token_deletes_nothing_and_a_stronger_one_reads_old_issues(github, server):
    server.add_repository(2, private=True)
    github.sync()
    server.add_issue(1, server.repositories[2], user=server.profile | {"login": "other", "id": 5})
    server.tick(10 * 86400)
    server.scopes = "gist"
    for _ in range(2):
        run = github.sync()
        assert run.deleted == {} and run.left_out["repositories", "kept_but_no_longer_listed"] == 1
    assert any(line.startswith("Not checked") for line in run.progress)
    server.scopes = None
    assert github.sync().sent["issues"] == 1


def test_issues_come_from_other_projects_and_from_repositories_newly_in_view(github, server):
    server.add_issue(1, server.add_repository(7, listed=False), labels=["bug", {"name": "ui"}])
    joined = server.add_repository(8, listed=False)
    server.add_issue(2, joined, user=server.profile | {"login": "other", "id": 5})
    server.tick(10 * 86400)
    github.sync()
    row = github.row("issues")
    assert (row["repository_full_name"], row["labels"]) == ("stranger/repo7", ["bug", "ui"])
    server.repositories[8] = joined
    assert github.sync().sent["issues"] == 1 and github.row("issues", number=2)


def test_a_search_past_its_cap_is_read_in_windows(github, server):
    elsewhere = server.add_repository(7, listed=False)
    for number in range(1, 1051):
        server.tick(0 if number % 3 else 86400)
        server.add_issue(number, elsewhere)
    assert github.sync(scope=[{"name": "issues"}]).sent == {"issues": 1050}
    assert github.gaps == []


def test_a_search_that_times_out_is_a_gap_and_is_asked_again(github, server):
    server.add_issue(1, pull=True)
    server.tick(10 * 86400)
    server.fail("/search/issues", error("search_timeout"), always=True)
    github.sync()
    assert reasons(github.gaps) == [(s, "search_incomplete") for s in ("issues", "pull_requests")]
    server.heal()
    assert github.sync().sent == {"pull_requests": 1} and github.gaps == []


def test_a_pull_request_that_the_search_indexed_late_or_lost_is_accounted_for(github, server):
    server.add_issue(1, pull=True)
    github.sync()
    del server.issues[1]
    assert github.sync().left_out == {("pull_requests", "kept_but_no_longer_listed"): 1}
    server.add_issue(2, pull=True, updated_at="2020-01-01T00:00:00Z")
    assert github.sync().sent == {"pull_requests": 1}
    assert [t["value"] for t in github.totals.values() if t["stream"] == "pull_requests"] == [2]


def test_a_failed_detail_keeps_the_row_and_is_tried_again(github, server):
    server.add_issue(1, pull=True)
    server.add_issue(2, pull=True)
    server.tick(10 * 86400)
    server.fail("/pulls/1", error("not_found"))
    github.sync()
    assert github.row("pull_requests", additions=None)["id"] == "5001"
    assert reasons(github.gaps) == [("pull_requests", "detail_not_fetched")]
    assert github.sync().sent == {"pull_requests": 1} and github.gaps == []
    assert len(server.asked("/pulls/2")) == 1
    check_replies(server)


def test_rate_limits_end_runs_as_partial_and_no_page_is_read_twice(github, server):
    server.page_size = 2
    stranger = server.profile | {"login": "other", "id": 5}
    for number in range(1, 7):
        server.add_issue(number, pull=number > 4, **({} if number > 4 else {"user": stranger}))
        server.tick(2 * 86400)
    spent = error("primary_limit")
    spent.headers["x-ratelimit-reset"] = str(int(server.now.timestamp()) + 1190)
    server.intercept = lambda request: spent if request.query.get("page") == "3" else None
    run = github.sync()
    unread = ("comments", "gist_files", "issues", "pull_requests", "reviews")
    assert reasons(run.skips) == [(stream, "rate_limited") for stream in unread]
    assert run.sent["issues"] == 4 and "in 20 min" in run.skips[0]["message"]

    server.edit(6, title="Edited meanwhile")
    server.fail("/pulls/6", error("secondary_limit"))
    github.sync()
    assert github.counts()["issues"] == 6 and github.row("issues", title="Edited meanwhile")
    server.fail("/user", error("retry_after"))
    assert github.sync().records == []
    assert github.sync().sent == {"pull_requests": 1} and github.gaps == []
    pages = [r.query.get("page") for r in server.requests if r.query.get("filter")]
    assert pages.count("2") == 1 and len(server.asked("/pulls/5")) == 1


def test_a_short_limit_is_waited_out_and_a_guessed_wait_grows(github, server):
    server.token, github.env["PDPP_REPLAYING"] = "replaying", "1"  # So that it does not sleep.
    names = ("secondary_limit", "secondary_limit", "retry_after", "bad_gateway")
    server.fail("/gists", *map(error, names))
    run = github.sync(max_wait_seconds=300)
    waits = [line.split()[1] for line in run.progress if line.startswith("Waiting")]
    assert waits == ["60", "120", "30", "8"] and run.skips == []


def test_what_the_token_may_not_see_is_a_gap_and_the_rest_lands(github, server):
    server.add_repository(2)
    github.sync()
    server.add_issue(1)
    server.add_issue(2)
    del server.issues[2]["title"]
    partial = Response([server.home], headers={"x-github-sso": "partial-results; organizations=1"})
    replies = {"/user/repos": partial, "/gists": error("forbidden")}
    server.intercept = lambda request: replies.get(request.path)
    run = github.sync()
    assert run.sent["issues"] == 1 and run.deleted == {} and len(server.asked("/gists")) == 2
    assert {(path, key) for path, key, _ in unrecognised(github)} == {("malformed item", None)}
    assert set(reasons(run.skips)) == {
        ("gists", "forbidden"),
        ("issues", "malformed_item"),
        ("repositories", "single_sign_on_required"),
    }
    server.heal()
    server.issues[2]["title"] = "Whole"
    assert github.sync().sent == {"issues": 1} and github.gaps == unrecognised(github) == []


def test_an_outage_fails_the_run_and_another_account_is_refused(github, server):
    server.fail("/gists", error("bad_gateway"), always=True)
    run = github.sync(fails="server_error")
    assert run.error["retryable"] and run.sent["repositories"] == 1
    server.profile["id"] += 1
    assert github.sync(fails="account_changed").records == []


def test_replies_recorded_from_github_are_read(github, server):
    pages = json.loads(shared("public/github/recorded/paginate-issues.json").read_bytes())
    replies = []
    for page in pages:
        link = page["headers"]["link"].replace("https://api.github.com", server.url)
        # The publisher gave them all one id.
        items = [item | {"id": item["number"]} for item in page["response"]]
        replies.append(Response(items, headers={"link": link}))
    server.fail("/issues", *replies)
    assert github.sync().sent["issues"] == sum(len(page["response"]) for page in pages) == 13
    assert len(server.asked("/repositories/1000/issues")) == len(pages) - 1
    repository = json.loads(shared("public/github/recorded/get-repository.json").read_bytes())
    search = json.loads(shared("public/github/recorded/search-issues.json").read_bytes())
    assert unrecognised(github) == []
    assert BY_STREAM["repositories"].unknown(repository[0]["response"]) == []
    assert BY_STREAM["issues"].unknown(search[0]["response"]["items"]) == []


def test_every_key_that_github_describes_is_read_or_left_out():
    description = json.loads(shared("public/github/openapi-extract.json").read_bytes())
    schemas = description["components"]["schemas"]

    def example(schema):
        if "$ref" in schema:
            return example(schemas[schema["$ref"].rpartition("/")[2]])
        if choices := schema.get("oneOf") or schema.get("anyOf") or schema.get("allOf"):
            return example(choices[-1])
        if "properties" in schema:
            return {name: example(inner) for name, inner in schema["properties"].items()}
        if "items" in schema:
            return [example(schema["items"])]
        return {} if schema.get("type") == "object" else "x"

    for name, shape in {
        "private-user": USER,
        "starred-repository": BY_STREAM["starred"],
        "issue": BY_STREAM["issues"],
        "issue-search-result-item": BY_STREAM["pull_requests"],
        "pull-request": PULL,
        "base-gist": BY_STREAM["gists"],
        "nullable-issue-comment": BY_STREAM["comments"],
    }.items():
        assert shape.unknown(example(schemas[name])) == [], name


def test_a_new_sentence_anywhere_in_a_reply_lands(github, server):
    server.star(2)
    server.add_gist("g1")
    server.add_issue(1, comments=1)
    server.add_issue(2, pull=True)
    server.replies = {("issues", 1, "comments"): [comment(7)], ("pulls", 2, "reviews"): [review(8)]}
    planter = Planter(14)

    def left_out(path, value):
        return bool({"_links", "files"} & set(path[-1:]))

    def planted(request):
        response = server.respond(request)
        if response.body and request.query.get("per_page") != "1":
            body = deepcopy(response.body)
            response.body = planter.in_json(body, 6, avoid=left_out, type_keys=())
        return response

    server.intercept = planted
    github.sync()
    assert (planter.lost(github), github.gaps) == ([], [])
    assert {"5001", "5002", "issue:7", "8", "g1"} <= {key for _, key, _ in unrecognised(github)}
    server.heal()
    github.sync(full=True)
    assert unrecognised(github) == []


def test_comments_reviews_and_gist_files_follow_their_parents(github, server):
    server.page_size = 2
    server.add_gist("g1")
    server.add_issue(1, comments=3)
    server.add_issue(2, server.add_repository(7, listed=False), pull=True, comments=1)
    server.add_issue(3)
    server.replies = {
        ("issues", 1, "comments"): [comment(key) for key in (1, 2, 3)],
        ("issues", 2, "comments"): [comment(4)],
        ("pulls", 2, "comments"): [comment(4, "Why?", on_diff=True) | {"in_reply_to_id": 3}],
        ("pulls", 2, "reviews"): [review(1)],
    }
    server.tick(10 * 86400)
    assert github.sync(scope=[{"name": "comments"}]).sent == {"comments": 5}
    github.sync()
    assert github.row("comments", issue_id="5002", path="a.py", in_reply_to_id="review:3")
    assert github.row("reviews", issue_id="5002", state="APPROVED")["user_type"] == "User"
    assert all(row["content"] == f"Text of {row['filename']}" for row in github.rows("gist_files"))
    assert github.findings() == [] and not server.asked("/issues/3/comments")

    server.requests.clear()
    server.replies["issues", 1, "comments"] = [comment(1, "Edited"), comment(3)]
    server.edit(1, comments=2)
    server.fail("/issues/1/comments", error("forbidden"))
    github.sync()
    assert reasons(github.gaps) == [("comments", "detail_not_fetched")]
    server.fail("/issues/1/comments", error("not_found"))
    assert github.sync().left_out == {("comments", "parent_no_longer_visible"): 1}
    run = github.sync()
    assert (run.sent, run.deleted, github.gaps) == ({"comments": 1}, {"comments": 1}, [])
    assert not server.asked("/reviews") and not server.asked("/gists/g1")
    run = github.sync(deliveries=[server.event(1, "deleted")])
    assert run.deleted == {"issues": 1, "comments": 2}


def test_single_sign_on_holds_no_position_back_and_what_it_hid_is_read_later(github, server):
    server.add_issue(1, pull=True)
    server.add_issue(2, user={"login": "other", "id": 5})
    hidden = server.issues.pop(2)
    server.tick(10 * 86400)

    def partial(request):
        response = server.respond(request)
        if response.body and request.path in ("/user/repos", "/issues", "/search/issues"):
            response.headers["x-github-sso"] = "partial-results; organizations=21,22"
        return response

    server.intercept = partial
    github.sync()
    server.requests.clear()
    assert github.sync().records == []
    assert all("since" in request.query for request in server.requests if "filter" in request.query)
    assert not server.asked("/pulls/1")
    streams = ("issues", "pull_requests", "repositories")
    assert reasons(github.gaps) == [(stream, "single_sign_on_required") for stream in streams]
    server.heal()
    server.issues[2] = hidden
    assert (github.sync().sent, github.gaps) == ({"issues": 1}, [])


def test_a_refused_search_is_a_gap_and_the_rest_lands(github, server):
    server.add_issue(1, pull=True)
    server.fail("/search/issues", Response({"message": "Validation Failed"}, 422), always=True)
    assert github.sync().sent["issues"] == 1
    assert reasons(github.gaps) == [(s, "search_refused") for s in ("issues", "pull_requests")]
    server.heal()
    assert (github.sync().sent, github.gaps) == ({"pull_requests": 1}, [])


def test_what_the_profile_counts_and_the_token_cannot_list_is_left_out(github, server):
    server.add_repository(2, private=True)
    server.add_gist("g1", public=False)
    server.scopes = "read:user"
    assert github.sync().left_out == {
        (stream, "private_and_beyond_the_token"): 1 for stream in ("repositories", "gists")
    }
    server.scopes = "gist, read:user, repo"
    github.sync()
    private = [total["value"] for total in github.totals.values() if total.get("id") == "private"]
    assert private == [1, 1]


def test_a_retired_api_version_asks_for_an_upgrade(github, server):
    server.intercept = lambda request: Response({"message": "Gone"}, 410)
    failure = github.sync(fails="api_version_retired").error
    assert failure["recovery_hint"] == "retry_on_connector_upgrade"
    assert "base_url" not in failure["message"]
