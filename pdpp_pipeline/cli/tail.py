"""`pdpp tail`."""

import json
import os
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, TextIO

import click

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings.connection import suggestion
from pdpp_pipeline.home.settings.file import read_config
from pdpp_pipeline.home.text import counted


@click.command()
@click.argument("name", required=False)
@click.option("--follow", "-f", "forever", is_flag=True, help="Go on to later runs, until Ctrl-C.")
@click.option("--no-wait", is_flag=True, help="Exit with status 2 if no run is in progress.")
@click.option(
    "--export",
    "capture",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Also write the events there, as JSON lines.",
)
@json_option
@home_option
def tail(
    name: str | None, forever: bool, no_wait: bool, capture: Path | None, as_json: bool
) -> None:
    """Show the events of a running sync.

    It waits for a run of NAME, or of any connection, and ends with it. The run must have been
    started with PDPP_DEBUG=1, or in a home with the development profile. With --json the events
    are printed as one list at the end.
    """
    from pdpp_pipeline.debugging.attach import AttachOff, NotRunning, running_connections
    from pdpp_pipeline.debugging.following import follow

    home = common.current_home()
    names = list(read_config(home).connections)
    if name is not None and name not in names:
        raise UsageError(f"There is no connection {name!r}. {suggestion(name, names)}")
    is_attached, collected = False, []

    def on_refusal(error: AttachOff) -> None:
        if not (forever or is_attached) and (name or len(running_connections(home)) <= 1):
            raise error
        common.tell(str(error))

    with ExitStack() as stack, suppress(KeyboardInterrupt):
        if not any(name in (None, other) for other in running_connections(home)):
            nothing = f"No run{f' of {name}' if name else ''} is in progress."
            if no_wait:
                raise NotRunning(f"{nothing} Start one with `PDPP_DEBUG=1 pdpp sync`.")
            common.tell(f"{nothing} Waiting for one, such as `PDPP_DEBUG=1 pdpp sync`.")
        file = stack.enter_context(_opened(capture)) if capture else None
        for entry in stack.enter_context(closing(follow(home, name, forever, on_refusal))):
            is_attached = True
            if file:
                print(json.dumps(entry), file=file, flush=True)
            if as_json:
                collected.append(entry)
            else:
                common.say(_line(entry).rstrip())
    if as_json:
        common.print_json(collected)


def _opened(path: Path) -> TextIO:
    try:
        return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w")
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Choose another file.") from None


def _line(entry: dict[str, Any]) -> str:
    name, run_id = entry["connection"], entry["run_id"]
    match entry["type"]:
        case "attached":
            return f"Attached to {run_id}. Values are {entry['values']}."
        case "dropped":
            return f"{name}: {counted(entry['count'], 'event')} went by unseen."
        case "lost":
            return f"{run_id} ended before its last events came. `pdpp runs {name}` has its result."
    subject = f"{name}.{entry['stream']}" if entry["stream"] else name
    payload = " ".join(
        f"{key}={json.dumps(value, ensure_ascii=False, separators=(',', ':'))}"
        for key, value in entry["payload"].items()
        if value is not None
    )
    return (
        f"{entry['seq']:>5} {entry['ts_ms'] / 1000:8.3f}s {entry['kind']:<17} {subject} {payload}"
    )
