"""Print a query's first row as JSON. Run as: totals.py DATABASE QUERY

A process of its own, since what the benchmark's process holds would count in later peaks.
"""

import json
import sys

import duckdb

if __name__ == "__main__":
    database = duckdb.connect(sys.argv[1], config={"autoinstall_known_extensions": False})
    database.execute("SET enable_progress_bar = false")
    print(json.dumps(database.execute(sys.argv[2]).fetchone()))
