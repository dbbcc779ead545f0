"""The entry point of `pdpp`."""

import os
import sys


def main() -> None:
    # Before the commands are imported: they need process groups, file locks and termios.
    if os.name != "posix":
        sys.exit("pdpp runs on Linux and macOS only. On Windows, install it inside WSL.")
    from pdpp_pipeline import cli

    cli.main()


if __name__ == "__main__":
    main()
