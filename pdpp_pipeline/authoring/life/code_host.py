"""The life's GitHub account, as the replies of its API."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pdpp_pipeline.authoring.life.cast import Calendar, Cast
from pdpp_pipeline.authoring.life.topics import topics

_SITE, _REPOSITORY = "https://github.example", "tinderbox/app"


def write_replies(path: Path, cast: Cast, calendar: Calendar) -> None:
    """One pull request of the owner's for each colleague with a login, who comments on it."""
    owner = {"login": cast.owner.login, "id": 1000, "type": "User"}
    counts = dict.fromkeys(("public_repos", "public_gists", "followers", "following"), 0)
    profile = {"name": cast.owner.name, "avatar_url": f"{_SITE}/avatars/1000", **counts}
    profile |= dict.fromkeys(("created_at", "updated_at"), "2019-04-02T15:00:00Z")
    replies: dict[str, Any] = {"/user": owner | profile}
    replies |= {address: [] for address in ("/user/repos", "/user/starred", "/gists", "/issues")}
    pulls = []
    for number, person in enumerate((p for p in cast.colleagues if p.login), 1):
        title, opening, answer, *_ = calendar.chance.choice(topics("work"))
        at = calendar.moment()
        later = _stamp(at + calendar.pause(240))
        pull = {"id": 5000 + number, "number": number, "title": title, "body": opening}
        pull |= {"state": "closed", "user": owner, "comments": 1}
        pull["html_url"] = page = f"{_SITE}/{_REPOSITORY}/pull/{number}"
        pull |= {"created_at": _stamp(at), "updated_at": later, "closed_at": later}
        where = {"repository_url": f"https://api.github.example/repos/{_REPOSITORY}"}
        pulls.append(pull | where | {"pull_request": {"merged_at": later}})
        author = {"login": person.login, "id": 1000 + number, "type": "User"}
        comment = {"id": 7000 + number, "user": author, "body": answer, "html_url": page}
        base = {"ref": "main", "repo": {"id": 300, "full_name": _REPOSITORY}}
        detail: dict[str, Any] = {
            "merged_at": later,
            "base": base,
            "head": {"ref": f"change-{number}"},
        }
        detail |= {"commits": 2, "additions": 40, "deletions": 9, "changed_files": 3}
        address = f"/repos/{_REPOSITORY}/pulls/{number}"
        replies |= {
            address: pull | detail | {"review_comments": 0},
            f"{address}/comments": [],
            f"{address}/reviews": [],
            f"/repos/{_REPOSITORY}/issues/{number}/comments": [
                comment | {"created_at": later, "updated_at": later}
            ],
        }
    for kind, items in ("pr", pulls), ("issue", []):
        found = {"total_count": len(items), "incomplete_results": False, "items": items}
        replies[f"/search/issues?type:{kind}"] = found
    path.write_text(json.dumps(replies, indent=1))


def _stamp(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
