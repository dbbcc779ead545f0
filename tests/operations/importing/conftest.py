import shutil

import pytest

from pdpp_pipeline.api.importing import Owner, import_exports
from pdpp_pipeline.api.syncing import Synced
from pdpp_pipeline.home.settings.connection import BUILT_IN, load_connection
from pdpp_pipeline.operations.importing import connectors
from pdpp_pipeline.runs.request import RunRequest
from pdpp_pipeline.runs.sync import sync
from tests.connectors.harness import write


def fixture(name):
    connector, _, rest = name.partition("/")
    return BUILT_IN / connector / "fixtures" / rest


class ScriptedOwner(Owner):
    """Its syncs are the engine's own, without the cost of Dagster."""

    def __init__(self, answers, lands):
        self.answers, self.questions, self.has_stopped = list(answers), [], not lands

    def answer(self, question):
        self.questions.append(question)
        return self.answers.pop(0) if self.answers else None

    def sync(self, connection):
        return Synced(sync(connection), [])


class Downloads:
    def __init__(self, bench, monkeypatch):
        self.bench, self.folder, self._monkeypatch = bench, bench.folder / "Downloads", monkeypatch
        self.folder.mkdir()

    def only(self, *keys):
        """Each connector that is asked costs a process."""
        self._monkeypatch.setattr(connectors, "built_in_keys", lambda: list(keys))

    def put(self, files):
        """Content as for `write`, or the path of a file or folder to copy."""
        for name, content in files.items():
            if not hasattr(content, "is_dir"):
                write(self.folder, {name: content})
            elif content.is_dir():
                shutil.copytree(content, self.folder / name)
            else:
                write(self.folder, {name: content.read_bytes()})

    def run(self, *names, answers=(), lands=True, **wishes):
        self.owner = ScriptedOwner(answers, lands)
        paths = [self.folder / name for name in names] or self.folder
        self.last = import_exports(paths, home=self.bench.home, _owner=self.owner, **wishes)
        assert not any(synced.run.failed for synced in self.last.synced.values()), self.last.synced
        return {self.short(e.path): (e.state, e.connection) for e in self.last.exports}

    @property
    def passed_over(self):
        return {self.short(path): reason for path, reason in self.last.passed_over.items()}

    def short(self, path):
        return path.removeprefix(f"{self.folder}/")

    def count(self, table):
        return self.bench.column(f"SELECT count(*) FROM {table}")[0]

    def sync(self, name, **request):
        result = sync(load_connection(self.bench.home, name), RunRequest(**request))
        assert not result.failed, result.cause
        return result


@pytest.fixture
def downloads(bench, monkeypatch):
    return Downloads(bench, monkeypatch)
