"""A conversation, and the way from any row to the page that shows it best."""

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.joins.payments.answers import select
from pdpp_pipeline.joins.payments.meanings import MEANINGS as MONEY
from pdpp_pipeline.joins.tables import Joined
from pdpp_pipeline.reading.browsing import browsing
from pdpp_pipeline.reading.threads.locating import message_behind
from pdpp_pipeline.reading.threads.saving import why_not_stored
from pdpp_pipeline.reading.threads.thread import conversations_of, read_thread
from pdpp_pipeline.web import bodies
from pdpp_pipeline.web.links import page_number, payment_path, row_path, thread_path
from pdpp_pipeline.web.owner.common import show, stream_of

_MESSAGES_A_PAGE = 50
_PAYMENTS = """SELECT payment_id FROM payment_links
    WHERE connection = $name AND stream = $stream AND key = $key LIMIT 2"""


def open_row(request: Request) -> Response:
    stream, key = stream_of(request), request.query_params.get("key", "")
    name, joined = stream.connection.name, Joined(stream.connection.home)
    with conversations_of(joined, name) as conversations:
        if found := message_behind(conversations, stream.name, key):
            return RedirectResponse(thread_path(name, found.stream, found.key), 303)
    if any(str(s.stream) == str(stream) and s.meaning in MONEY for s in joined.sources):
        with joined.open("payment_links") as database:
            payments = select(database, _PAYMENTS, name=name, stream=stream.name, key=key)
        if len(payments) == 1:
            return RedirectResponse(payment_path(payments[0]["payment_id"]), 303)
    return RedirectResponse(row_path(name, stream.name, key), 303)


def page(request: Request) -> Response:
    stream, query = stream_of(request), request.query_params
    name, joined = stream.connection.name, Joined(stream.connection.home)
    with conversations_of(joined, name) as conversations:
        if (focus := message_behind(conversations, stream.name, query.get("key", ""))) is None:
            raise UsageError(f"No thread of {stream} has that key.")
        with browsing(joined) as browser:
            years = browser.years_of_thread(name, focus.stream, focus.key)
        thread = read_thread(
            conversations,
            focus,
            page_size=_MESSAGES_A_PAGE,
            page=page_number(request),
            with_asides="all" in query,
            whole_channel="channel" in query,
            years=years,
        )
    notes = joined.problems
    if any(not file.blob for message in thread.messages for file in message.attachments):
        notes.append(f"Some files are not stored. {why_not_stored(stream.connection)}")
    return show(
        "thread",
        request,
        joined,
        thread=thread,
        body_of=bodies.body_of,
        card_of=bodies.card_of,
        is_picture=bodies.is_picture,
        most_characters=bodies.MOST_CHARACTERS,
        notes=notes,
    )
