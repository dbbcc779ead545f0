"""One run: bring the index up to date, plan by plan, and send what changed."""

from ..kit import Failure, Json, Rows, Run, open_index
from ..kit.http import Api, Service, open_api
from ..kit.http_errors import HttpFailure, RateLimited, within_rate_limit
from ..kit.positions import open_positions
from .endpoints import Endpoints, list_plans
from .plan import read_plan
from .replies import Replies
from .store import SCHEMA, PlanStore

YNAB = Service(
    token_variables=("YNAB_PERSONAL_ACCESS_TOKEN", "YNAB_PAT"),
    identity_path="/user",
    path_words=("plans",),
    identify=lambda body: body["data"]["user"]["id"],
    forbidden_advice=(
        "The subscription or trial may have ended, or the token may lack access. "
        "Check the account in YNAB, then sync again."
    ),
)


def collect(run: Run) -> None:
    try:
        with open_api(run, YNAB) as api, open_index(run, SCHEMA) as index:
            rows, replies = Rows(index), Replies(index)
            with open_positions(index, api) as positions:
                try:
                    for plan in _plans_by_need(run, api, replies, positions):
                        store = PlanStore(index, rows, plan["id"])
                        position = positions.setdefault(plan["id"], {})
                        endpoints = Endpoints(api, plan["id"], replies)
                        read_plan(run, endpoints, store, plan, position)
                        position["turn"] = 1 + max(p.get("turn", 0) for p in positions.values())
                except RateLimited as limit:
                    limit.leave_gaps(run, run.streams)
                except Failure as failure:
                    run.fail_later(failure)
                else:
                    within_rate_limit(run)
            rows.publish()
    except RateLimited as limit:
        limit.leave_gaps(run, run.streams)


def _plans_by_need(run: Run, api: Api, replies: Replies, positions: Json) -> list[Json]:
    """The longest unread comes first, so that a rate limit starves none."""
    try:
        plans = list_plans(api, replies)
    except HttpFailure as failure:
        if failure.status != 404:  # The documented reply for "no plans".
            raise
        plans = []
    if not plans and not positions:
        raise Failure(
            "no_plans",
            "YNAB lists no plan for this token. Check that it is the right account's token.",
        )
    if unlisted := len(positions.keys() - {plan["id"] for plan in plans}):
        run.left_out("budgets", "plan_no_longer_listed", unlisted)
        run.progress(f"YNAB no longer lists {unlisted} plan(s). Their rows are kept.")
    return sorted(plans, key=lambda plan: positions.get(plan["id"], {}).get("turn", 0))
