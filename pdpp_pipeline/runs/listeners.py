"""How a run tells the outside what is going on."""

import sys

from pdpp_pipeline.home.text import printable
from pdpp_pipeline.protocol.batch import Batch
from pdpp_pipeline.protocol.report import Report


class Observer:
    """The default is quiet but for warnings."""

    def inform(self, text: str) -> None:
        """`text` holds no record values."""

    def warn(self, text: str) -> None:
        """`text` holds no record values."""
        print(printable(text), file=sys.stderr, flush=True)

    def progress(self, batch: Batch, report: Report) -> None:
        """The batch is private data."""

    def pause_display(self, paused: bool) -> None:
        """The terminal is needed for a prompt."""
