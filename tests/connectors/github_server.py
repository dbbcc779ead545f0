"""GitHub on loopback: the sample replies, and an account that can be edited between syncs."""

import json
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from urllib.parse import urlencode

from tests.connectors.api_server import TOKEN, ApiServer, Response, sample_response, samples

_ERRORS = (
    "bad_token primary_limit secondary_limit retry_after forbidden past_the_cap "
    "search_timeout not_found bad_gateway"
)
_FIRST_RUN = samples("github", "run1-full")
_SEARCH_CAP = 1000


def error(name):
    return sample_response(samples("github", "errors")[_ERRORS.split().index(name)])


def _sample(ending):
    return next(e["body"] for e in _FIRST_RUN if e["request"]["path"].endswith(ending))


def _found(items, total):
    counts = {"total_count": total, "incomplete_results": False, "search_type": "lexical"}
    return counts | {"items": items}


def comment(key, body="Looks good", on_diff=False):
    stamp = "2025-03-01T10:00:00Z"
    item = {"id": key, "body": body, "user": _sample("/issues")[0]["user"]}
    item |= {
        "html_url": f"https://github.example/c/{key}",
        "created_at": stamp,
        "updated_at": stamp,
    }
    place = {"path": "a.py", "line": 3, "diff_hunk": "@@ -1 +1 @@", "pull_request_review_id": 1}
    return item | place if on_diff else item


def review(key, state="APPROVED"):
    item = comment(key) | {"state": state, "commit_id": "c0ffee"}
    item["submitted_at"] = item.pop("created_at")
    del item["updated_at"]
    return item


def with_content(gist):
    files = {name: file | {"content": f"Text of {name}"} for name, file in gist["files"].items()}
    return gist | {"files": files}


def delivery(event, payload, received="2026-01-12T10:00:00Z", delivery_id="d1"):
    body = payload if isinstance(payload, str) else json.dumps(payload)
    headers = {"x-github-event": event} if event else {}
    return {"id": delivery_id, "received_at": received, "headers": headers, "body": body}


class _GitHub(ApiServer):
    token = TOKEN

    def respond(self, request):
        if request.headers.get("authorization") != f"Bearer {self.token}":
            return error("bad_token")
        return self.authorised(request) or error("not_found")


class SampleGitHub(_GitHub):
    """Matches on path and page. It adds what the samples lack, such as counts and comments."""

    def play(self, name):
        self.exchanges = samples("github", name)

    def authorised(self, request):
        if request.query.get("q", "").startswith("type:issue"):
            return Response(_found([], 0))
        if (request.path, request.query.get("per_page")) == ("/search/issues", "1"):
            pulls = _sample("/search/issues")["items"]
            return Response(_found(pulls[:1], len(pulls)))
        match request.path.split("/")[1:]:
            case ["gists", key]:
                return Response(with_content(next(g for g in _sample("/gists") if g["id"] == key)))
            case ["repos", _, name, kind, number, "comments" | "reviews" as wanted]:
                key = 100 * len(name) + int(number)
                made = review(key) if wanted == "reviews" else comment(key, on_diff=kind == "pulls")
                return Response([made])
        for exchange in self.exchanges:
            asked = exchange["request"]
            if (asked["path"], asked["query"].get("page")) == (
                request.path,
                request.query.get("page"),
            ):
                response = sample_response(exchange)
                if link := response.headers.get("link"):
                    response.headers["link"] = link.replace("https://api.github.com", self.url)
                return response
        return None


class LiveGitHub(_GitHub):
    """An Enterprise Server, by its base path. Its objects are the samples', with new values."""

    base_path = "/api/v3"

    def __init__(self):
        super().__init__()
        self.profile = dict(_sample("/user"))
        self.scopes = "gist, read:user, repo"
        self.page_size = 100
        self.repositories, self.stars, self.gists, self.issues, self.pulls = {}, {}, {}, {}, {}
        self.replies = {}  # Comments and reviews, by such as ("issues", 1, "comments").
        self.now = datetime(2026, 1, 12, 10, tzinfo=UTC)
        self.tick(0)
        self.home = self.add_repository(1)

    def tick(self, seconds=3600):
        self.now += timedelta(seconds=seconds)
        self.date = format_datetime(self.now, usegmt=True)
        return self.stamp

    @property
    def stamp(self):
        return self.now.strftime("%Y-%m-%dT%H:%M:%SZ")

    def add_repository(self, number, private=False, listed=True):
        model = _sample("/user/repos")[1]
        name = f"repo{number}"
        login = model["owner"]["login"] if listed else "stranger"
        repository = model | {"id": number, "name": name, "full_name": f"{login}/{name}"}
        repository["private"] = private
        if listed:
            self.repositories[number] = repository
        return repository

    def star(self, number):
        repository = self.add_repository(number, listed=False)
        self.stars[number] = {"starred_at": self.stamp, "repo": repository}

    def add_gist(self, name, public=True):
        changes = {"id": name, "public": public, "updated_at": self.stamp}
        self.gists[name] = _sample("/gists")[0] | changes

    def add_issue(self, number, repository=None, pull=False, **fields):
        """Its id is 5000 plus its number, and its id as a pull request 9000 plus its number."""
        repository = repository or self.home
        issue = _sample("/issues")[int(pull)] | {
            "id": 5000 + number,
            "number": number,
            "state": "open",
            "repository": repository,
            "repository_url": f"https://api.github.com/repos/{repository['full_name']}",
            "created_at": self.stamp,
            "updated_at": self.stamp,
        }
        self.issues[number] = issue | fields
        if pull:
            model = _sample("/pulls/8")
            base = model["base"] | {"repo": repository}
            self.pulls[number] = model | {"id": 9000 + number, "base": base}

    def edit(self, number, after=3600, **fields):
        self.issues[number] = self.issues[number] | fields | {"updated_at": self.tick(after)}

    def pull(self, number):
        shared = ("number", "title", "state", "created_at", "updated_at")
        return self.pulls[number] | {name: self.issues[number][name] for name in shared}

    def event(self, number, action="edited", delivery_id=None, **more):
        """The delivery that GitHub would send for the issue or pull request as it is now."""
        issue = dict(self.issues[number])
        payload = {"action": action, "repository": issue.pop("repository"), **more}
        event, payload = (
            ("pull_request", payload | {"number": number, "pull_request": self.pull(number)})
            if number in self.pulls
            else ("issues", payload | {"issue": issue})
        )
        return delivery(event, payload, self.stamp, delivery_id or f"{action}-{self.stamp}")

    def authorised(self, request):
        since = request.query.get("since", "")
        match request.path.split("/")[1:]:
            case ["user"]:
                scopes = {} if self.scopes is None else {"x-oauth-scopes": self.scopes}
                return Response(self._counted_profile(), headers=scopes)
            case ["user", "repos"]:
                return self._page(request, list(self._visible().values()))
            case ["user", "starred"]:
                dated = "star+json" in request.headers["accept"]
                return self._page(request, [s if dated else s["repo"] for s in self.stars.values()])
            case ["gists"]:
                gists = [
                    gist
                    for gist in self.gists.values()
                    if gist["updated_at"] >= since
                    and (gist["public"] or "gist" in (self.scopes or "gist"))
                ]
                return self._page(request, gists)
            case ["issues"]:
                issues = [
                    issue
                    for issue in self.issues.values()
                    if issue["updated_at"] >= since and issue["repository"]["id"] in self._visible()
                ]
                issues.sort(key=lambda issue: issue["updated_at"], reverse=True)
                return self._page(request, issues)
            case ["gists", key] if key in self.gists:
                return Response(with_content(self.gists[key]))
            case ["repos", _, _, kind, number, wanted] if int(number) in self.issues:
                return self._page(request, self.replies.get((kind, int(number), wanted), []))
            case ["search", "issues"]:
                return self._search(request)
            case ["repos", _, _, "pulls", number] if int(number) in self.pulls:
                return Response(self.pull(int(number)))
        return None

    def _visible(self):
        private_too = self.scopes is None or "repo" in self.scopes.split(", ")
        return {n: r for n, r in self.repositories.items() if private_too or not r["private"]}

    def _counted_profile(self):
        private = [repository["private"] for repository in self.repositories.values()]
        public = [gist["public"] for gist in self.gists.values()]
        profile = self.profile | {
            "public_repos": private.count(False),
            "owned_private_repos": private.count(True),
            "public_gists": public.count(True),
            "private_gists": public.count(False),
        }
        if "read:user" not in (self.scopes or "read:user"):
            hidden = "owned_private_repos total_private_repos private_gists collaborators"
            for name in [*hidden.split(), "disk_usage", "two_factor_authentication"]:
                del profile[name]
        return profile

    def _search(self, request):
        terms = dict(term.split(":", 1) for term in request.query["q"].split())
        start, end = terms.get("created", "0..9").split("..")
        found = [
            issue
            for issue in self.issues.values()
            if ("pull_request" in issue) == (terms["type"] == "pr")
            and issue["user"]["login"] == terms["author"]
            and start <= issue["created_at"] <= end
            and issue["updated_at"] >= terms.get("updated", "").removeprefix(">=")
        ]
        page = self._page(request, found[:_SEARCH_CAP])
        items = [{k: v for k, v in item.items() if k != "repository"} for item in page.body]
        page.body = _found([item | {"score": 1} for item in items], len(found))
        return page

    def _page(self, request, items):
        size = min(int(request.query.get("per_page", 30)), self.page_size)
        number, last = int(request.query.get("page", 1)), -(-len(items) // size)
        links = [
            f'<{self.url}{request.path}?{urlencode(request.query | {"page": page})}>; rel="{name}"'
            for name, page in (("next", number + 1), ("last", last))
            if number < last
        ]
        headers = {"link": ", ".join(links)} if links else {}
        return Response(items[(number - 1) * size : number * size], headers=headers)


@contextmanager
def with_issue_and_pull(title):
    with LiveGitHub() as live:
        live.add_issue(1, title=title)
        live.add_issue(2, title=title, pull=True)
        yield live
