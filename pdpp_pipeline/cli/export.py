"""`pdpp export`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option
from pdpp_pipeline.home.text import counted

if TYPE_CHECKING:
    from pdpp_pipeline.reading.export import Format


@click.command()
@click.argument("name")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--format",
    "form",
    type=click.Choice(["parquet", "jsonl", "csv"]),
    default="parquet",
    show_default=True,
)
@click.option("--history", is_flag=True, help="Add earlier versions, deletes and rejected records.")
@click.option("--raw", is_flag=True, help="In CSV, put no ' before text that looks like a formula.")
@json_option
@home_option
def export(
    name: str, folder: Path, form: "Format", history: bool, raw: bool, as_json: bool
) -> None:
    """Write a connection as plain files, with manifests and blobs.

    DIR must be new or empty.
    """
    from pdpp_pipeline.reading.export import export as write
    from pdpp_pipeline.reading.export import exportable

    connection = exportable(common.current_home(), name)
    report = write(connection, folder, form, history, guard_formulas=not raw)
    if as_json:
        common.print_json(report)
    else:
        common.print_table(["file", "rows"], report.files.items(), colour=False)
        common.say(f"Wrote these, the manifest and {counted(report.blobs, 'blob')} to {folder}.")
    if report.damaged_blobs:
        common.tell(
            f"Error: the export lacks {counted(len(report.damaged_blobs), 'blob')}, damaged or gone"
            " from the home; export.json lists them. Restore blobs/ from a backup."
        )
        common.finish(common.FAILED)
