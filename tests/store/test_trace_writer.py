import errno
import os

import pytest

from pdpp_pipeline.store.traces import writer


def test_a_sync_that_failed_in_the_background_fails_the_last_one(tmp_path, monkeypatch):
    errors = [OSError(errno.EIO, "lost")]

    def fails_once(descriptor):
        if errors:
            raise errors.pop()

    monkeypatch.setattr(writer, "_BYTES_BETWEEN_SYNCS", 4)
    monkeypatch.setattr(os, "fsync", fails_once)
    reached = []
    with pytest.raises(OSError, match="lost"), writer.appending_to(tmp_path / "trace") as file:
        file.write(b"line\n")
        file.sync()
        reached.append("past the sync")
    assert (reached, (tmp_path / "trace").read_bytes()) == ([], b"line\n")
