"""Stand-in paths, for libraries that read a path as a URL or a pattern and so misread some."""

import atexit
import hashlib
import os
import re
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from pdpp_pipeline.errors import UsageError

# DuckDB takes a backslash for a separator, and most libraries refuse bytes that are not UTF-8.
UNFIT_FOR_ALL = re.compile("[\\\\\x00-\x1f\x7f\ud800-\udfff]")
UNFIT_FOR_URLS = re.compile(f"{UNFIT_FOR_ALL.pattern}|[%?#\\[\\]^|]")


def linked(target: Path, name: str = "link") -> Path:
    """A symbolic link to `target` with a plain path, alone in a folder of the user's cache."""
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve()
    folder = cache_home / "pdpp" / "links" / hashlib.sha256(os.fsencode(target)).hexdigest()[:24]
    if UNFIT_FOR_URLS.search(str(folder)):
        raise UsageError(
            f"The path {target} needs a link with a plainer path, and {cache_home} is no plainer."
            " Set XDG_CACHE_HOME to a folder with letters and digits alone in its path."
        )
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError):
        (folder / name).symlink_to(target)
    return folder / name


@cache
def scratch_folder(for_home: Path) -> Path:
    """A private folder that goes when the process ends."""
    folder = Path(tempfile.mkdtemp(prefix="pdpp-read-only-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    (folder / "live").mkdir()
    return folder
