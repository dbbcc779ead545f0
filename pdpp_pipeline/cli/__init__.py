"""The `pdpp` command. Each command's module is imported only when it is used."""

import atexit
import gc
import importlib
import json
import os
import sys

import click

from pdpp_pipeline import __version__
from pdpp_pipeline.cli.common import home_option
from pdpp_pipeline.errors import PdppError, explain
from pdpp_pipeline.home.text import printable

_OBJECTS_BETWEEN_COLLECTIONS = 200_000
# By section of the help: each command, and the module that has a function of its name.
_SECTIONS = {
    "Collect": {
        "demo": "demo",
        "import": "importing",
        "add": "add",
        "set": "add",
        "login": "login",
        "request": "request",
        "sync": "sync",
        "backfill": "sync",
        "up": "up",
        "cluster": "cluster",
        "answer": "answer",
        "secret": "secret",
    },
    "Look after": {
        "status": "status",
        "resume": "status",
        "gaps": "gaps",
        "years": "years",
        "thaw": "years",
        "cursor": "cursor",
        "prune": "prune",
        "forget": "forget",
        "doctor": "doctor",
    },
    "Check": {"audit": "audit", "totals": "totals", "accept": "accept"},
    "Ask": {
        "spending": "spending",
        "timeline": "timeline",
        "people": "people",
        "matches": "matches",
    },
    "Read": {
        "sql": "sql",
        "streams": "streams",
        "schema": "streams",
        "records": "records",
        "changes": "records",
        "search": "search",
        "index": "search",
        "read": "read",
        "export": "export",
        "mcp": "mcp",
    },
    "Debug": {
        "runs": "runs",
        "diagnose": "diagnose",
        "replay": "replay",
        "rebuild": "replay",
        "show": "show",
        "diff": "diff",
        "shrink": "shrink",
        "traceview": "traceview",
        "why-null": "why_null",
        "pages": "login",
        "tail": "tail",
        "sandbox": "sandbox",
    },
    "Author": {"new": "new", "smoke": "smoke", "verify": "verify", "review": "review"},
}
_MODULES = {name: module for section in _SECTIONS.values() for name, module in section.items()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = importlib.import_module(f"{__name__}.{_MODULES[cmd_name]}")
        name = cmd_name.replace("-", "_")
        command: click.Command = getattr(module, f"{name}_" if name in ("import", "set") else name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _SECTIONS.items():
            commands = {name: self.get_command(ctx, name) for name in names}
            with formatter.section(title):
                formatter.write_dl(
                    [(n, c.get_short_help_str(66)) for n, c in commands.items() if c]
                )


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="pdpp")
@home_option
def pdpp() -> None:
    """Your own data in Parquet, with every byte accounted for.

    Exit status: 0 done; 1 the run failed; 2 wrong usage, settings or manifest; 3 a check of
    severity error fails.
    """


def main() -> None:
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    # Arrow's own allocator holds on to about 90 MB more in a large landing, and is no faster.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Arrow imports NumPy, whose threads would spin while they wait for work that never comes.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make objects that last, which Python would search for cycles again and again.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, *gc.get_threshold()[1:])
    atexit.register(gc.freeze)
    try:
        pdpp(prog_name="pdpp")
    except (PdppError, OSError) as error:
        message = explain(error)
        click.echo(f"Error: {printable(message)}", err=True)
        if "--json" in sys.argv:
            click.echo(json.dumps({"error": {"message": message}}))
        sys.exit(error.exit_code if isinstance(error, PdppError) else 1)
