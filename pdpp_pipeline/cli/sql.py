"""`pdpp sql`."""

import re
import sys
from itertools import islice

import click

from pdpp_pipeline.cli.common import current_home, home_option, print_table, say, tell
from pdpp_pipeline.errors import PdppError, UsageError

_TABLE_ROWS = 1000
_CHANGES_VIEWS = re.compile(r"\b(create|drop|alter)\b", re.IGNORECASE)


@click.command()
@click.argument("query")
@click.option("--format", "form", type=click.Choice(["table", "json", "csv"]), default="table")
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
@click.option("--raw", is_flag=True, help="In CSV, put no ' before text that looks like a formula.")
@home_option
def sql(query: str, form: str, as_json: bool, raw: bool) -> None:
    """Run DuckDB SQL. NAME.STREAM is a stream's live rows.

    The joined tables, such as payments, people and timeline, have no NAME in front. There are also
    NAME.STREAM__versions, __tombstones and __missing, NAME._rejected and NAME._trace. CREATE VIEW
    keeps a view in the home. A QUERY of - is read from stdin.
    """
    import duckdb

    from pdpp_pipeline.joins.tables import Joined
    from pdpp_pipeline.reading import output, own_views
    from pdpp_pipeline.reading.views import joined_tables_behind, open_database, with_table_names

    query = sys.stdin.read() if query == "-" else query
    form = "json" if as_json else form
    home = current_home()
    joined = Joined(home)
    query = with_table_names(query, joined.connections.values())
    with open_database(home, query, joined) as database:
        try:
            before = own_views.catalog_of(database) if _CHANGES_VIEWS.search(query) else None
            relation = database.sql(query)
            if before is not None:
                for note in own_views.keep_changes(home, before, own_views.catalog_of(database)):
                    tell(note)
            if relation is None:
                say("[]" if form == "json" else "Done.")
            elif form == "json":
                sys.stdout.buffer.writelines(output.json_pieces(relation))
            elif form == "csv":
                sys.stdout.buffer.writelines(output.csv_pieces(relation, guard_formulas=not raw))
            else:
                rows = list(islice(output.text_rows(relation), _TABLE_ROWS + 1))
                print_table(relation.columns, rows[:_TABLE_ROWS], colour=False)
                if len(rows) > _TABLE_ROWS:
                    tell(f"Only the first {_TABLE_ROWS} rows are shown. --format csv gives all.")
        except (duckdb.ProgrammingError, duckdb.DataError, duckdb.NotSupportedError) as error:
            raise UsageError(
                f"{error}\n`pdpp sql 'SHOW ALL TABLES'` lists what there is."
            ) from None
        except duckdb.Error as error:
            raise PdppError(f"{error}\nIf a table is damaged, run `pdpp rebuild NAME`.") from None
    if relation is not None and (across := joined_tables_behind(home, query)):
        for note in joined.notes(across):
            tell(note)
