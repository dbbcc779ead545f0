"""`pdpp smoke`."""

import click

from pdpp_pipeline.errors import UsageError

_DIFF_LINES_SHOWN = 80
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.command("smoke")
@click.argument("connectors", nargs=-1, metavar="[CONNECTOR]...")
@click.option("--update", is_flag=True, help="Rewrite the golden files from this run.")
@click.pass_context
def smoke(context: click.Context, connectors: tuple[str, ...], update: bool) -> None:
    """Run connectors on their fixtures, and compare with their golden output.

    CONNECTOR is a built-in key or a bundle folder; the default is every built-in connector.
    Exits with 1 on a difference.
    """
    from pdpp_pipeline.authoring.conformance.bundle import find_bundle
    from pdpp_pipeline.authoring.conformance.smoke import smoke_case
    from pdpp_pipeline.home.settings.connection import built_in_keys

    failed = 0
    try:
        bundles = [find_bundle(connector) for connector in connectors or built_in_keys()]
        cases = [(bundle, case) for bundle in bundles for case in bundle.cases()]
        for bundle, case in cases:
            result = smoke_case(bundle, case, update=update)
            word = "updated" if result.updated else "ok" if result.passed else "FAILED"
            click.secho(f"{word:8}", fg="green" if result.passed else "red", nl=False)
            click.echo(f"{bundle.name} {case.name} ({result.seconds:.2f} s)")
            if not result.passed:
                failed += 1
                _explain(result.faults, result.diff, str(result.golden))
    except UsageError as error:
        raise click.UsageError(str(error)) from None
    click.echo(f"{len(cases) - failed} of {len(cases)} cases passed.")
    context.exit(1 if failed else 0)


def _explain(faults: list[str], diff: list[str], golden: str) -> None:
    for fault in faults:
        click.echo(f"  {fault}")
    if faults:
        return
    click.echo(f"  - {golden}\n  + this run")
    for line in diff[:_DIFF_LINES_SHOWN]:
        click.secho(f"  {line}", fg=_COLOURS[line[0]])
    if len(diff) > _DIFF_LINES_SHOWN:
        click.echo(f"  ... and {len(diff) - _DIFF_LINES_SHOWN} more lines")
    click.echo("  If the change is intended, run again with --update.")
