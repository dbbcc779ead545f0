"""The steps from source rows to payments. DuckDB does the bulk, and Python what is contested."""

import pyarrow as pa

from pdpp_pipeline.home.text import counted
from pdpp_pipeline.joins.model import Built, Inputs
from pdpp_pipeline.joins.payments.accounts import link_accounts
from pdpp_pipeline.joins.payments.budget import match_entries
from pdpp_pipeline.joins.payments.checks import run_checks
from pdpp_pipeline.joins.payments.decisions import load_decisions
from pdpp_pipeline.joins.payments.meanings import MEANINGS
from pdpp_pipeline.joins.payments.movements import gather_movements
from pdpp_pipeline.joins.payments.results import RESULTS
from pdpp_pipeline.joins.payments.rows import load_rows
from pdpp_pipeline.joins.payments.shops import link_orders, number_orders
from pdpp_pipeline.joins.payments.transfers import pair_transfers
from pdpp_pipeline.store.lake import duck


def build_tables(inputs: Inputs, schemas: dict[str, pa.Schema]) -> Built:
    # The working tables are temporary, and go with this cursor.
    with inputs.database.cursor() as db:
        for meaning in MEANINGS:
            db.register(meaning.name, inputs.rows(meaning))
        load_rows(db)
        duck.give_back_memory()
        number_orders(db)
        notes = []
        if unresolved := load_decisions(db, inputs.decisions, inputs.digest_sql):
            notes.append(
                f"{counted(unresolved, 'correction')} of yours to payments had no effect, for lack "
                "of the payment or order that was named. It holds again if that comes back."
            )
        link_accounts(db)
        match_entries(db)
        gather_movements(db)
        pair_transfers(db)
        link_orders(db, notes)
        db.execute(RESULTS)
        tables = {}
        for name, schema in schemas.items():
            order = "date, id, 2" if "date" in schema.names else "ALL"
            query = f"SELECT {', '.join(schema.names)} FROM {name} ORDER BY {order}"
            tables[name] = db.sql(query).to_arrow_table().cast(schema)
        db.register("finished_links", tables["payment_links"])
        placed, *others = run_checks(db)
        return Built(tables, [placed, *others], notes + [placed.description] * (not placed.passed))
