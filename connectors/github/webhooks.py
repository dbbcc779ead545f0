"""Turns webhook deliveries into issue and pull request rows, with no request."""

import hashlib
import json
from urllib.parse import parse_qs

from ..kit import Index, Json, encode
from ..kit.shapes import plain_name
from ..kit.spans import span
from . import records, shapes
from .tracker import Tracker, delivered

_STREAMS = {"issues": "issues", "pull_request": "pull_requests"}
_MALFORMED = "malformed_delivery"


def apply_deliveries(index: Index, tracker: Tracker, deliveries: list[Json]) -> None:
    run = index.run
    # With its index gone, the connector cannot tell whether the lake has something newer.
    blind = any(run.cursor(name) and not landed for name, landed in index.landed.items())
    for delivery in sorted(deliveries, key=lambda delivery: str(delivery.get("received_at"))):
        event = (delivery.get("headers") or {}).get("x-github-event")
        stream = _STREAMS.get(event or "", "issues")
        stream = stream if run.wants(stream) else next(iter(index.landed))
        ground = f"delivery {delivery.get('id')}"
        reading = index.unrecognised.reading(ground, ground)
        try:
            omitted: str | None = None
            if event in shapes.OTHER_EVENTS:
                omitted = "webhook_event_not_handled"
            elif event and event not in _STREAMS:
                reading.keep(f"event {plain_name(event)}", _payload(delivery["body"]))
            elif blind:
                omitted = "webhook_awaits_sync"
            else:
                facts = {"connector.stream": stream, "connector.webhook.event": event}
                with span("connector.webhook.decode", "decode", facts, _MALFORMED):
                    payload = _payload(delivery["body"])
                with span("connector.webhook.handle", "handle", facts, _MALFORMED) as handling:
                    omitted = _apply(index, tracker, event, payload)
                    handling.attributes["pdpp.left_out"] = omitted
                if not omitted:
                    reading.check(shapes.DELIVERY, payload, row=_row_of(tracker, event, payload))
        except (*records.MALFORMED, RecursionError):
            run.skip(
                stream,
                _MALFORMED,
                "The delivery is not an event as GitHub sends it. Redeliver it from the "
                "webhook's settings; the next sync brings any change but a deletion.",
                ground=ground,
            )
            continue
        if omitted:
            run.left_out(stream, omitted)
        run.covered(ground)


def _payload(body: str) -> Json:
    """Told apart by content, since the content type is not among the stored headers."""
    text = body.lstrip("\ufeff \t\r\n")
    payload: Json = json.loads(text if text.startswith("{") else parse_qs(text)["payload"][0])
    return payload


def _apply(index: Index, tracker: Tracker, event: str | None, payload: Json) -> str | None:
    """Returns the reason, if the delivery changes nothing."""
    action, repository = payload["action"], payload["repository"]
    tie = delivered(_arrival(index, payload), opening=action == "opened")
    if event == "pull_request":
        pull = payload["pull_request"]
        shared, detail = records.shared_with_issue(pull, repository), records.pull_detail(pull)
        newer = tracker.put_delivered_pull(shared, detail, tie)
        return "webhook_awaits_sync" if newer is None else None if newer else "webhook_superseded"
    if event != "issues":
        raise ValueError("no event name")
    issue = records.issue(payload["issue"] | {"repository": repository})
    if action == "deleted":
        tracker.delete_issue(issue)
        return None
    followed = (
        index.run.options["issue_filter"] == "all"
        or tracker.has_issue(issue)
        or tracker.is_owner(issue["user_id"])
    )
    if action == "transferred":
        changes = payload["changes"]
        moved = records.issue(changes["new_issue"] | {"repository": changes["new_repository"]})
        if moved["id"] != issue["id"]:
            tracker.delete_issue(issue)
        issue = moved
    if not followed:
        return "webhook_awaits_sync"
    return None if tracker.put_issue(issue, tie) else "webhook_superseded"


def _row_of(tracker: Tracker, event: str | None, payload: Json) -> tuple[str, Json]:
    if event == "issues":
        return "issues", {"id": records.identifier(payload["issue"]["id"])}
    shared = records.shared_with_issue(payload["pull_request"], payload["repository"])
    pull = tracker.find("pull_requests", shared)
    return ("pull_requests", pull) if pull else ("issues", tracker.find("issues", shared) or {})


def _arrival(index: Index, payload: Json) -> int:
    """A repeat keeps the number of its first arrival, so it cannot pass what came after that."""
    digest = hashlib.sha256(encode(payload)).digest()
    index.db.execute("INSERT OR IGNORE INTO deliveries (payload_sha256) VALUES (?)", (digest,))
    query = "SELECT number FROM deliveries WHERE payload_sha256 = ?"
    return int(index.db.execute(query, (digest,)).fetchone()[0])
