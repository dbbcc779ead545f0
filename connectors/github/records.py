"""From GitHub's objects to records, with no I/O. What cannot be one raises one of `MALFORMED`."""

from datetime import UTC, datetime
from typing import Any

from ..kit import Json, parse_instant

MALFORMED = (KeyError, TypeError, AttributeError, ValueError, OverflowError)
DETAIL_FIELDS = (
    "merged_at",
    "merged_by_login",
    "commits_count",
    "additions",
    "deletions",
    "changed_files",
    "base_ref",
    "head_ref",
    "requested_reviewers",
    "review_comments_count",
)


def user(item: Json) -> Json:
    profile = "name email bio company location blog twitter_username avatar_url"
    return {
        "id": identifier(item["id"]),
        "login": item["login"],
        **_copied(item, f"{profile} created_at updated_at"),
    }


def user_stats(item: Json, day: str) -> Json:
    return {
        "id": f"{item['id']}:{day}",
        "user_id": identifier(item["id"]),
        "observed_on": day,
        **_copied(item, "public_repos public_gists followers following"),
    }


def repository(item: Json) -> Json:
    return {
        **_repository_summary(item),
        "owner_login": _of(item, "owner", "login"),
        "owner_id": _id_of(item, "owner"),
        **_copied(item, "name private fork archived disabled default_branch homepage"),
        **_copied(item, "forks_count open_issues_count watchers_count"),
        **_copied(item, "created_at updated_at pushed_at"),
        "topics": item.get("topics") or [],
        "size_kb": item.get("size"),
        "license_key": _of(item, "license", "key"),
    }


def star(item: Json) -> Json:
    """A server that ignores the star media type sends the bare repository, with no date."""
    return _repository_summary(item.get("repo", item)) | {"starred_at": item.get("starred_at")}


def gist(item: Json) -> Json:
    files = [
        _copied(file, "filename language size raw_url") for file in (item["files"] or {}).values()
    ]
    return {
        "id": identifier(item["id"]),
        **_copied(item, "description public html_url created_at updated_at"),
        "files": files,
        "files_truncated": bool(item.get("truncated")),
        "files_total_count": None if item.get("truncated") else len(files),
        "comments_count": item.get("comments"),
    }


def gist_files(item: Json) -> list[Json]:
    """Of a gist that was fetched alone, as only that has content."""
    return [
        {
            "id": f"{identifier(item['id'])}:{name}",
            "gist_id": identifier(item["id"]),
            "filename": name,
            **_copied(file, "language size content encoding"),
            "media_type": file.get("type"),
            "truncated": bool(file.get("truncated")),
            **_copied(item, "created_at updated_at"),
        }
        for name, file in (item["files"] or {}).items()
        if file
    ]


def comment(kind: str, parent: Json, item: Json) -> Json:
    """Comments on an issue and on a diff are numbered apart, so the key has their kind."""
    return {
        "id": f"{kind}:{identifier(item['id'])}",
        "kind": kind,
        **_reply(parent, item),
        **_copied(item, "path diff_hunk updated_at"),
        "created_at": item["created_at"],
        "line": item.get("line") or item.get("original_line"),
        "review_id": _optional_id(item.get("pull_request_review_id")),
        "in_reply_to_id": _optional_id(item.get("in_reply_to_id"), f"{kind}:"),
        "reactions_total_count": _of(item, "reactions", "total_count"),
    }


def review(parent: Json, item: Json) -> Json:
    return {
        "id": identifier(item["id"]),
        **_reply(parent, item),
        "state": item["state"],
        **_copied(item, "commit_id submitted_at"),
    }


def _reply(parent: Json, item: Json) -> Json:
    return {
        "issue_id": parent["id"],
        **_copied(parent, "repository_full_name number"),
        "user_login": _of(item, "user", "login"),
        "user_id": _id_of(item, "user"),
        "user_type": _of(item, "user", "type"),
        **_copied(item, "body html_url"),
    }


def issue(item: Json) -> Json:
    return {
        **_issue_like(item),
        "is_pull_request": "pull_request" in item,
        "pull_request_url": _of(item, "pull_request", "html_url"),
    }


def pull_request(item: Json) -> Json:
    """What a search result tells of it. The key is its issue id."""
    return _issue_like(item) | {"merged_at": _of(item, "pull_request", "merged_at")}


def shared_with_issue(pull: Json, repository: Json) -> Json:
    """The fields of a pull object that its issue has too. Its `id` is another, and is not one."""
    return {
        **_conversation(pull),
        "repository_full_name": repository["full_name"],
        "repository_id": identifier(repository["id"]),
    }


def pull_detail(pull: Json) -> Json:
    return {
        **_copied(pull, "merged_at additions deletions changed_files"),
        "merged_by_login": _of(pull, "merged_by", "login"),
        "commits_count": pull.get("commits"),
        "base_ref": pull["base"]["ref"],
        "head_ref": _of(pull, "head", "ref"),
        "requested_reviewers": _logins(pull.get("requested_reviewers")),
        "review_comments_count": pull.get("review_comments"),
    }


def identifier(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, int | str) or value == "":
        raise TypeError("id")
    return str(value)


def stamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _issue_like(item: Json) -> Json:
    named_in_url = "/".join((item.get("repository_url") or "").split("/")[-2:])
    return {
        "id": identifier(item["id"]),
        **_conversation(item),
        "state_reason": item.get("state_reason"),
        "reactions_total_count": _of(item, "reactions", "total_count"),
        "repository_full_name": _of(item, "repository", "full_name") or named_in_url or None,
        "repository_id": _id_of(item, "repository"),
    }


def _conversation(item: Json) -> Json:
    updated = parse_instant(item["updated_at"])
    if updated is None or type(item["number"]) is not int:
        raise ValueError("updated_at or number")
    labels = [tag if isinstance(tag, str) else tag.get("name") for tag in item.get("labels") or ()]
    return {
        "number": item["number"],
        "title": item["title"],
        **_copied(item, "body state html_url comments created_at closed_at draft"),
        "updated_at": stamp(updated),  # Versions are ranked by this, as text.
        "user_login": _of(item, "user", "login"),
        "user_id": _id_of(item, "user"),
        "assignees": _logins(item.get("assignees") or [item.get("assignee")]),
        "labels": [name for name in labels if name is not None],
        "milestone_title": _of(item, "milestone", "title"),
    }


def _repository_summary(item: Json) -> Json:
    return {
        "id": identifier(item["id"]),
        "full_name": item["full_name"],
        **_copied(item, "description language stargazers_count html_url"),
    }


def _logins(people: list[Json | None] | None) -> list[str]:
    """A team among the reviewers has a name and no login."""
    return [person.get("login") or person["name"] for person in people or () if person]


def _copied(item: Json, names: str) -> Json:
    return {name: item.get(name) for name in names.split()}


def _of(item: Json, part: str, name: str) -> Any:
    return (item.get(part) or {}).get(name)


def _id_of(item: Json, part: str) -> str | None:
    return _optional_id(_of(item, part, "id"))


def _optional_id(value: object, prefix: str = "") -> str | None:
    return None if value is None else prefix + identifier(value)
