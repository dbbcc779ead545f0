"""`pdpp years` and `pdpp thaw`."""

import click

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option, say
from pdpp_pipeline.home.clock import system_clock


@click.command()
@click.argument("name")
@json_option
@home_option
def years(name: str, as_json: bool) -> None:
    """Show each year's status, rows and evidence."""
    from pdpp_pipeline.runs.year_list import list_years

    listing = list_years(common.named_connection(name), system_clock())
    if as_json:
        common.print_json(listing.years)
        return
    rows = [(str(entry.year), entry.status, entry.rows, entry.why) for entry in listing.years]
    common.print_table(["year", "status", "rows", "evidence"], rows)
    if listing.years and listing.years[0].earlier_years:
        say(f"The empty years before {listing.years[0].year} are {listing.years[0].earlier_years}.")
    if listing.rows_with_no_time:
        say(f"Rows with no time, which are in no year: {listing.rows_with_no_time:,}.")


@click.command()
@click.argument("name")
@click.argument("year", type=int)
@home_option
def thaw(name: str, year: int) -> None:
    """Open a frozen year, so that the next sync collects it again."""
    from pdpp_pipeline.api.syncing import show_in_dagster
    from pdpp_pipeline.runs.actions import thaw

    connection = common.named_connection(name)
    thaw(connection, year)
    say(f"{year} of {name} is open. It freezes again after two runs that agree.")
    show_in_dagster(connection)
