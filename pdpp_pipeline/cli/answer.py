"""`pdpp answer`."""

import sys

import click

from pdpp_pipeline.cli.common import current_home, home_option, pairs, say, tell
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.text import printable


@click.command()
@click.argument("name")
@click.argument("values", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("--cancel", is_flag=True, help="Decline to answer.")
@home_option
def answer(name: str, values: tuple[str, ...], cancel: bool) -> None:
    """Answer a connector that waits for credentials, a code or a manual step.

    Where no value is given it prompts, or reads a line from stdin, which keeps a password out of
    the shell's history. The answer never touches the disk.
    """
    from pdpp_pipeline.home.settings.file import check_name
    from pdpp_pipeline.runs.process.control import give_answer, waiting_assistance, waiting_prompt

    check_name(name)
    home = current_home()
    if (prompt := waiting_prompt(home, name)) is None:
        if (assistance := waiting_assistance(home, name)) is not None:
            raise UsageError(f"{name} takes no answer here. It says: {assistance}")
        raise UsageError(
            f"No connector of {name} is waiting for an answer. `pdpp status` shows which are."
        )
    data = None
    if not cancel:
        data = pairs("KEY=VALUE", [value for value in values if "=" in value])
        bare = [value for value in values if "=" not in value]
        if prompt["fields"] and not set(bare) <= set(prompt["fields"]):
            raise UsageError(
                f"Give KEY=VALUE, or a KEY alone. It asks for: {', '.join(prompt['fields'])}."
            )
        wanted = bare or [
            f for f in (prompt["required"] if data else prompt["fields"]) if f not in data
        ]
        if wanted:
            tell(f"{name} asks: {prompt['message']}")
        for field in wanted:
            text = read_secret(field)
            # A line on stdin may name its field, as an argument would.
            key, equals, value = text.partition("=")
            data |= {key: value} if equals and key in wanted else {field: text}
    give_answer(home, name, prompt["request_id"], data, prompt.get("prompt_id"))
    say(f"{name} has your answer.")


def read_secret(label: str, whole: bool = False) -> str:
    """From the terminal without echo, or else from stdin: one line, or with `whole` all of it."""
    if sys.stdin.isatty():
        return str(click.prompt(printable(label), hide_input=True, err=True))
    text = (
        (sys.stdin.read() if whole else sys.stdin.readline()).removeprefix("\ufeff").rstrip("\r\n")
    )
    if not text:
        raise UsageError(f"No value for {label} came on stdin. Pipe it in, or use a terminal.")
    return text
