"""What must hold where there is no cluster, or before one is reached."""

import subprocess
import sys

import pytest

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.settings.file import read_config
from pdpp_pipeline.operations.cluster.backend import ClusterBackend
from tests.support import record, whole_run

_TABLE = '[cluster]\npostgres = "postgresql://db/x"\nredis = "redis://db"\nstorage = "s3://b/p"\n'
_EXTRA = ("boto3", "celery", "dagster_celery", "dagster_postgres", "psycopg2", "redis")


def without_the_extra(bench, *arguments):
    code = f"import sys; sys.modules |= dict.fromkeys({_EXTRA})\n"
    code += "from pdpp_pipeline.__main__ import main; main()"
    command = [sys.executable, "-c", code, "--home", bench.home.root, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_only_a_cluster_needs_the_extra(bench):
    source = bench.add().plays(whole_run(record("k", text="x")))
    assert (without_the_extra(bench, "sync").returncode, source.keys()) == (0, ["k"])
    bench.home.config.write_text(bench.home.config.read_text() + _TABLE)
    refused = without_the_extra(bench, "sync")
    assert (refused.returncode, len(source.starts)) == (2, 1)
    assert "Install pdpp-pipeline[cluster]" in refused.stderr


@pytest.mark.parametrize(
    ("text", "in_cluster"),
    [
        (_TABLE, True),
        ('cluster = { postgres = "x" }', True),
        (f"[connections.c]\nbroken\n{_TABLE}", True),
        ('# [cluster]\n[connections.c.options]\ncluster = "x"', False),
        ("[connections.cluster]\nbroken", False),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_working_copy_never_passes_for_a_lone_home(tmp_path, text, in_cluster, encoding):
    (tmp_path / "pdpp.toml").write_text(text, encoding, newline="\r\n")
    assert isinstance(Home(tmp_path).backend, ClusterBackend) == in_cluster


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("//db/x", "//me:hunter2@db/x"),
        ("//db/x", "//me:hunter2/#@db/x"),
        ("//db/x", "//db/x?password=hunter2"),
        ("//db/x", "//db:hunter2/x"),
        ("redis://db", "redis://:hunter2@db"),
        ("s3://b", "s3://me:hunter2@b"),
    ],
)
def test_a_password_in_a_url_is_refused_and_not_repeated(tmp_path, good, bad):
    (tmp_path / "pdpp.toml").write_text(_TABLE)
    assert read_config(Home(tmp_path)).settings.cluster.storage == "s3://b/p"
    (tmp_path / "pdpp.toml").write_text(_TABLE.replace(good, bad))
    with pytest.raises(UsageError, match="cluster") as refusal:
        read_config(Home(tmp_path))
    assert "hunter2" not in str(refusal.value)
