"""A sync: each stream in turn, and what becomes of the rest when one cannot be read."""

from collections.abc import Callable

from ..kit import Failure, Index, Json, Rows
from ..kit.http import Api, open_api
from ..kit.http_errors import HttpFailure, RateLimited, within_rate_limit
from ..kit.positions import open_positions
from . import records, shapes
from .children import PARENTS, Children
from .conversations import Conversations
from .inventories import Inventory, reach_of
from .service import GITHUB
from .tracker import Tracker
from .walk import Walk

_IN_ORDER = ("repositories", "starred", "gists", "issues", "pull_requests", *PARENTS)
# The repositories tell when old issues have come into view.
_NEEDS = {**PARENTS, "issues": ("repositories",)}


def sync(index: Index, rows: Rows, tracker: Tracker) -> None:
    run = index.run
    try:
        with open_api(run, GITHUB) as api:
            scopes = api.identity.headers.get("x-oauth-scopes", "not stated (fine-grained)")
            run.progress(f"The token's scopes: {scopes or 'none'}")
            # Another token may see old items, which no delta would name.
            with open_positions(index, api, valid_for=reach_of(api)) as positions:
                profile, today = api.identity.body, api.identity.date.date().isoformat()
                owner = records.user(profile)
                tracker.put_owner(owner)
                reading = index.unrecognised.reading("user", "GitHub's profile")
                reading.check(shapes.USER, profile, row=("user", owner))
                rows.put("user_stats", records.user_stats(profile, today))
                _read_streams(index, rows, tracker, api, positions)
            rows.publish()
    except RateLimited as limit:
        limit.leave_gaps(run, run.streams)


def _read_streams(index: Index, rows: Rows, tracker: Tracker, api: Api, positions: Json) -> None:
    run = index.run

    def read(walk: Walk) -> None:
        match walk.stream:
            case "repositories":
                Inventory(walk, index, rows, tracker).repositories(positions)
            case "starred":
                Inventory(walk, index, rows, tracker).stars()
            case "gists":
                Inventory(walk, index, rows, tracker).gists(positions)
            case "issues":
                Conversations(walk, rows, tracker).issues(positions)
            case "pull_requests":
                Conversations(walk, rows, tracker).pull_requests(positions)
            case _:
                Children(walk, rows, tracker).read(positions)

    needed = set(filter(run.wants, _IN_ORDER))
    for stream in reversed(_IN_ORDER):
        needed.update(_NEEDS.get(stream, ()) if stream in needed else ())
    due = [stream for stream in _IN_ORDER if stream in needed]
    hidden: set[str] = set()  # The organisations that any reply of this run has left out.
    for number, stream in enumerate(due):
        walk = Walk(index, api, stream)
        run.progress(f"Reading {stream}", stream=stream)
        try:
            _read_minding_sign_on(walk, read, positions, hidden)
        except RateLimited as limit:
            limit.leave_gaps(run, due[number:])
            break
        except Failure as failure:
            if not _concerns_one_stream(failure, stream):
                run.fail_later(failure)
                return
            walk.gap(failure.code, failure.message, failure.hint)
        else:
            run.covered(walk.ground, stream)
    within_rate_limit(run)


def _read_minding_sign_on(
    walk: Walk, read: Callable[[Walk], None], positions: Json, hidden: set[str]
) -> None:
    """A position holds only while the organisations that were hidden from it stay hidden."""
    name = f"hidden from {walk.stream}"
    before = set(positions.get(name, ()))
    try:
        read(walk)
        hidden |= walk.hidden
        if before - hidden:
            before = set()
            if positions.pop(walk.stream, None):
                read(walk)
        walk.hide(before)
    finally:
        positions.pop(name, None)
        if before | walk.hidden:
            positions[name] = sorted(before | walk.hidden)


def _concerns_one_stream(failure: Failure, stream: str) -> bool:
    if failure.code == "not_in_cassette":  # One of version 1.0.0 has none of these requests.
        return stream in PARENTS
    refused = isinstance(failure, HttpFailure) and failure.status in (403, 404, 451)
    return refused or failure.code == "search_refused"
