"""What `workspace.yaml` loads: the definitions of the home that PDPP_HOME names."""

import dagster as dg

from pdpp_pipeline.assets.building import build_definitions
from pdpp_pipeline.home import Home


@dg.definitions
def defs() -> dg.Definitions:
    home = Home.locate().open()
    home.backend.refresh()
    return build_definitions(home)
