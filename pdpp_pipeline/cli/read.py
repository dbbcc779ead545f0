"""`pdpp read`."""

from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING

import click

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option, say
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.text import counted

if TYPE_CHECKING:
    from pdpp_pipeline.home.settings.connection import Connection
    from pdpp_pipeline.reading.threads.model import Message, Person, Thread


@click.command()
@click.argument("place", metavar="NAME[.STREAM]")
@click.argument("key", nargs=-1, required=True)
@click.option("--all", "with_asides", is_flag=True, help="Also tool steps and other branches.")
@click.option("--channel", is_flag=True, help="Its whole channel, without the replies.")
@click.option(
    "--save",
    "folder",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Save its attachments in this folder.",
)
@json_option
@home_option
def read(
    place: str,
    key: tuple[str, ...],
    with_asides: bool,
    channel: bool,
    folder: Path | None,
    as_json: bool,
) -> None:
    """Print a thread, and save its attachments.

    Give the stream and the key of any of its rows, as `pdpp search` prints them, or a connection
    and the thread's id.
    """
    from pdpp_pipeline.joins.tables import Joined
    from pdpp_pipeline.protocol.keys import canonical
    from pdpp_pipeline.reading.scope import Scope
    from pdpp_pipeline.reading.threads.locating import message_behind, message_named
    from pdpp_pipeline.reading.threads.thread import conversations_of, read_thread

    home, wanted = common.current_home(), canonical(key)
    joined = Joined(home)
    with conversations_of(joined, place.partition(".")[0]) as conversations:
        if "." in place:
            focus = message_behind(conversations, Scope(home).stream(place).name, wanted)
        else:
            focus = message_named(conversations, wanted)
        if focus is None:
            raise UsageError(
                f"No thread of {place} has that key. `pdpp search` prints streams and keys, and"
                " `pdpp show` prints a row that is in no thread."
            )
        thread = read_thread(conversations, focus, with_asides=with_asides, whole_channel=channel)
    if as_json:
        common.print_json(thread)
    else:
        _print(thread)
    if thread.asides and not thread.shows_asides:
        hidden = counted(thread.asides, "more message")
        common.tell(f"--all shows {hidden}: tool steps, system messages or other branches.")
    for problem in joined.problems:
        common.tell(problem)
    if folder:
        common.finish(_save(conversations.connection, thread, folder))
    if any(file.blob for message in thread.messages for file in message.attachments):
        common.tell("--save DIR saves its attachments.")


def _print(thread: "Thread") -> None:
    title = thread.title or "(no title)"
    say(f"{title}\n{thread.connection}, {counted(thread.total, 'message')}")
    for message in thread.messages:
        time = f"{message.time:%a %Y-%m-%d %H:%M}" if message.time else None
        say("\n── " + " · ".join(filter(None, (_named(message.author), time, message.label))))
        if message.recipients:
            say(f"   To {', '.join(map(_named, message.recipients))}")
        # Indented, so that no sender's text can pass for the heading of another message.
        say("\n" + indent("\n".join(_lines(message)), "   "))


def _lines(message: "Message") -> list[str]:
    from rich.filesize import decimal

    texts = [message.text, *(indent(card, "│ ") for card in message.cards), *message.details]
    lines = "\n\n".join(filter(None, map(str.rstrip, texts))).splitlines()
    for file in message.attachments:
        facts = [decimal(file.size)] if file.size is not None else []
        facts += [] if file.blob else ["not stored"]
        lines.append(f"[attachment: {', '.join([file.name, *facts])}]")
    if message.reactions:
        lines.append("  ".join(f"{emoji} {count}" for emoji, count in message.reactions.items()))
    if message.replies:
        lines.append(f"[replies: {message.replies:,}; key {message.key}]")
    return lines or ["(no text)"]


def _named(person: "Person") -> str:
    has_address = person.account and "@" in person.account and person.account != person.name
    return f"{person.name} <{person.account}>" if has_address else person.name


def _save(connection: "Connection", thread: "Thread", folder: Path) -> int:
    from pdpp_pipeline.reading.threads.saving import safe_name, save, why_not_stored
    from pdpp_pipeline.store.blobs import BlobStore

    blobs = BlobStore(connection.home, connection.name)
    files = [file for message in thread.messages for file in message.attachments]
    for file in files:
        if file.blob:
            saved = save(blobs.path(file.blob), folder, safe_name(file.name, file.type))
            common.tell(f"Saved {saved}")
    if not files:
        common.tell("It has no attachments.")
    if lacking := [file.name for file in files if not file.blob]:
        common.tell(
            f"These files are not stored: {', '.join(lacking)}. {why_not_stored(connection)}"
        )
    return common.FAILED if lacking else common.OK
