"""`pdpp new`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pdpp_pipeline.cli.common import home_option, say, tell
from pdpp_pipeline.errors import UsageError

if TYPE_CHECKING:
    from pdpp_pipeline.authoring.drafting import Draft
    from pdpp_pipeline.authoring.scaffold import Kind


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--kind",
    type=click.Choice(["file", "api", "browser"]),
    default="file",
    show_default=True,
    help="What the source is.",
)
@click.option(
    "--sample",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Draft the manifest from these records: CSV, JSON or JSON lines.",
)
@click.option("--stream", metavar="NAME", help="The drafted stream's name. The default is items.")
@click.option(
    "--key", "keys", multiple=True, metavar="FIELD", help="The sample's key, if the guess is wrong."
)
@home_option
def new(
    folder: Path, kind: "Kind", sample: Path | None, stream: str | None, keys: tuple[str, ...]
) -> None:
    """Make a working connector bundle to start from.

    Its AGENTS.md has the steps, for you or for a coding agent.
    """
    from pdpp_pipeline.authoring.scaffold import DRAFT_FILE, FIXTURE_RECORDS, scaffold

    if sample is None and (keys or (stream and kind != "file")):
        raise UsageError("--key and --stream describe a sample. Give one with --sample.")
    draft = scaffold(folder, kind, sample, stream or "items", list(keys))
    say(f"Made {folder}.")
    if sample and draft:
        _describe(draft)
        if kind == "file":
            count = min(draft.records, FIXTURE_RECORDS)
            say(f"Its fixtures and golden output hold {count} of the sample's records.")
        else:
            say(f"The draft is in {DRAFT_FILE}, beside the working example.")
    _record_golden(folder)
    quoted = shlex.quote(str(folder.absolute() if folder.name == str(folder) else folder))
    say(f"Next: follow {folder / 'AGENTS.md'}, and check with `pdpp verify {quoted}`.")


def _describe(draft: "Draft") -> None:
    key = ", ".join(draft.key_names) + ("" if draft.key else ", made up from the content")
    say(
        f"Drafted the stream {draft.stream} with {len(draft.fields)} fields. Check its key ({key})"
        f" and its time ({draft.time_field or 'none found'})."
    )


def _record_golden(folder: Path) -> None:
    from pdpp_pipeline.authoring.conformance.bundle import find_bundle
    from pdpp_pipeline.authoring.conformance.smoke import smoke_case

    try:
        bundle = find_bundle(folder.resolve())
        faults = [
            f for case in bundle.cases() for f in smoke_case(bundle, case, update=True).faults
        ]
    except UsageError as error:
        faults = [str(error)]
    if faults:
        cause = faults[0].strip().splitlines()[-1]
        tell(f"Note: it has no golden output yet ({cause}). Write it with `pdpp smoke --update`.")
