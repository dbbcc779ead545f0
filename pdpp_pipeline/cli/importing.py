"""`pdpp import`."""

import click

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option


@click.command("import")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option(
    "--yes", "-y", is_flag=True, help="Ask nothing. What needs an answer is left for you."
)
@click.option("--dry-run", is_flag=True, help="Only show the plan.")
@click.option("--into", metavar="NAME", help="The connection for these files, new or not.")
@click.option(
    "--account", metavar="ACCOUNT", help="Of bank files that name none, such as checking-1234."
)
@click.option("--connector", "bundles", multiple=True, metavar="DIR", help="Ask this bundle too.")
@click.option("--all", "names_all", is_flag=True, help="Name every file that is passed over.")
@json_option
@home_option
def import_(
    paths: tuple[str, ...],
    yes: bool,
    dry_run: bool,
    into: str | None,
    account: str | None,
    bundles: tuple[str, ...],
    names_all: bool,
    as_json: bool,
) -> None:
    """Find the exports in files and folders, and land them.

    Each goes into the connection that holds its account, or into a new one. The files are never
    changed, and may be moved or deleted afterwards. Run again, it does only what is new.
    """
    from pdpp_pipeline.api.importing import import_exports
    from pdpp_pipeline.cli.import_report import Report
    from pdpp_pipeline.cli.import_terminal import Terminal

    home, report = common.located_home(), Report(paths, names_all)
    with Terminal(report, yes=yes, dry_run=dry_run, quiet=as_json) as terminal:
        imported = import_exports(
            paths,
            home=home.root,
            into=into,
            account=account,
            connectors=bundles,
            dry_run=dry_run,
            _owner=terminal,
        )
    if as_json:
        common.print_json(report.document(imported, home))
    else:
        report.show_result(imported, home, planned_only=dry_run)
    common.finish(*terminal.statuses(imported))
