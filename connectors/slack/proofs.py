"""Holds the stored messages against the only figure that Slack gives: each thread's replies."""

from ..kit import Total
from .store import Store
from .values import microseconds

_THREADS = """
SELECT parent.ts, parent.reply_count, parent.latest_reply, coalesce(replies.found, 0)
FROM slack_messages parent LEFT JOIN (
    SELECT reply_to, count(*) AS found FROM slack_messages
    WHERE channel = :channel AND reply_to IS NOT NULL GROUP BY reply_to
) replies ON replies.reply_to = parent.ts
WHERE parent.channel = :channel AND parent.reply_count > 0 ORDER BY parent.ts
"""


def prove(store: Store) -> None:
    if not store.touched:
        return
    (last,) = store.db.execute("SELECT max(ts) FROM slack_messages").fetchone()
    for channel in sorted(store.touched):
        count = "SELECT count(*) FROM slack_messages WHERE channel = ?"
        (messages,) = store.db.execute(count, (channel,)).fetchone()
        where = {"channel_id": channel}
        label = "distinct messages in the files"
        store.rows.total(Total("messages", messages, where=where, relation="at_least", label=label))
        _prove_threads(store, channel, microseconds(last))


def _prove_threads(store: Store, channel: str, end_of_range: int) -> None:
    run, ground = store.run, f"threads of {channel}"
    announced = accounted = 0
    for ts, count, latest, found in store.db.execute(_THREADS, {"channel": channel}):
        announced += count
        if found >= count:
            continue
        accounted += count - found
        if microseconds(latest) > end_of_range:
            run.left_out("messages", "replies_after_the_date_range", count - found)
        else:
            run.skip(
                "messages",
                "missing_replies",
                f"The thread {ts} in {channel} has {count} replies, and the files hold {found}. "
                "Add an export that covers the days after it began.",
                ground=ground,
                locator=f"thread {ts}",
            )
    run.covered(ground, "messages")
    where = {"channel_id": channel, "is_reply": True}
    label = "replies that threads announce, less those reported as absent"
    total = Total("messages", announced - accounted, where=where, relation="at_least", label=label)
    store.rows.total(total)
