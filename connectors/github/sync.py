"""A sync: each stream in turn, and what becomes of the rest when one cannot be read."""

from collections.abc import Callable

from ..kit import Failure, Index, Json, Rows
from ..kit.http import Api, open_api
from ..kit.http_errors import HttpFailure, RateLimited, within_rate_limit
from ..kit.positions import open_positions
from . import records
from .conversations import Conversations
from .inventories import Inventory, reach_of
from .service import GITHUB
from .tracker import Tracker
from .walk import Walk


def sync(index: Index, rows: Rows, tracker: Tracker) -> None:
    run = index.run
    try:
        with open_api(run, GITHUB) as api:
            scopes = api.identity.headers.get("x-oauth-scopes", "not stated (fine-grained)")
            run.progress(f"The token's scopes: {scopes or 'none'}")
            # Another token may see old items, which no delta would name.
            with open_positions(index, api, valid_for=reach_of(api)) as positions:
                profile, today = api.identity.body, api.identity.date.date().isoformat()
                tracker.put_owner(records.user(profile))
                rows.put("user_stats", records.user_stats(profile, today))
                _read_streams(index, rows, tracker, api, positions)
            rows.publish()
    except RateLimited as limit:
        limit.leave_gaps(run, run.streams)


def _read_streams(index: Index, rows: Rows, tracker: Tracker, api: Api, positions: Json) -> None:
    run = index.run
    readers: dict[str, Callable[[Walk], None]] = {
        "repositories": lambda walk: Inventory(walk, index, rows).repositories(positions),
        "starred": lambda walk: Inventory(walk, index, rows).stars(),
        "gists": lambda walk: Inventory(walk, index, rows).gists(positions),
        "issues": lambda walk: Conversations(walk, rows, tracker).issues(positions),
        "pull_requests": lambda walk: Conversations(walk, rows, tracker).pull_requests(positions),
    }
    # The repositories tell when old issues have come into view.
    due = [s for s in readers if run.wants(s) or (s == "repositories" and run.wants("issues"))]
    for number, stream in enumerate(due):
        walk = Walk(run, api, stream)
        run.progress(f"Reading {stream}", stream=stream)
        try:
            readers[stream](walk)
        except RateLimited as limit:
            limit.leave_gaps(run, due[number:])
            break
        except Failure as failure:
            if not (isinstance(failure, HttpFailure) and failure.status in (403, 404, 451)):
                run.fail_later(failure)
                return
            walk.gap(failure.code, failure.message, failure.hint)  # Others may be allowed.
        else:
            run.covered(walk.ground, stream)
    within_rate_limit(run)
