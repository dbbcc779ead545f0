"""`pdpp doctor`."""

import click

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option(
    "--deep", is_flag=True, help="Also hold traces, tables and ledger against each other."
)
@json_option
@home_option
def doctor(names: tuple[str, ...], deep: bool, as_json: bool) -> None:
    """Check the home, the tools and the settings.

    It starts no connector. With --deep it lands every trace again in a scratch folder, which
    takes as long as a rebuild. The exit status is 3 when it finds an error.
    """
    from pdpp_pipeline.operations.housekeeping.deep import examine_deeply
    from pdpp_pipeline.operations.housekeeping.doctor import examine

    home = common.current_home()
    found, stored = examine(home, names)
    for name in stored if deep else ():
        common.tell(f"Reading all that {name} has stored.")
        found += examine_deeply(home, name)
    found.sort(key=lambda diagnosis: diagnosis.connection or "")
    if as_json:
        common.print_json(found)
    else:
        rows = [(d.connection, d.check, d.status, d.message) for d in found]
        common.print_table(["connection", "check", "status", ""], rows)
    common.finish(*(common.CHECK_FAILS for d in found if d.status == "error"))
