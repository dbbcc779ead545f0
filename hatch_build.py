"""Refuses to build a package that would lack its connectors, checks or assets."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class LinksAreFolders(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        for name in ("assets", "checks", "connectors"):
            if not Path(self.root, "pdpp_pipeline", name, "__init__.py").is_file():
                raise SystemExit(
                    f"pdpp_pipeline/{name} must be a symbolic link to the folder {name}/, and in"
                    " this copy it is not. Clone again with `git clone -c core.symlinks=true`."
                )
