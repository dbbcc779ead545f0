"""Refreshing a cluster's working copy, so that what is forgotten leaves an idle machine too."""

import threading
from collections.abc import Callable

from pdpp_pipeline.errors import PdppError, explain
from pdpp_pipeline.home import Home

_SECONDS_BETWEEN_REFRESHES = 5


def keep_fresh(
    home: Home, stop: threading.Event, say: Callable[[str], None], refresh: Callable[[Home], object]
) -> None:
    """In the background, until `stop`. A server that is down is reported once, and waited for."""

    def repeat() -> None:
        told = None
        while not stop.wait(_SECONDS_BETWEEN_REFRESHES):
            try:
                refresh(home)
                told = None
            except (PdppError, OSError) as error:
                if (problem := explain(error)) != told:
                    say(told := problem)

    if home.in_cluster:
        threading.Thread(target=repeat, daemon=True).start()
