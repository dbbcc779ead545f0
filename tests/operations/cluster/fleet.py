"""A cluster with a database and a prefix of its own, whose machines are separate homes."""

from contextlib import suppress

import psutil
import pyarrow as pa
import tomlkit
from deltalake import DeltaTable

from pdpp_pipeline.home import Home
from pdpp_pipeline.operations.cluster.copying import copy_home
from pdpp_pipeline.runs.pending import finish_interrupted_work
from tests.operations.cluster.servers import BUCKET, ENVIRONMENT
from tests.support import Bench, Source


class Machine(Bench):
    def source(self, original):
        """Another machine's connection, as this one sees it once it has caught up."""
        finish_interrupted_work(self.home)
        source = Source.__new__(Source)
        source.bench, source.name, source.folder = self, original.name, original.folder
        return source


class Fleet:
    def __init__(self, servers, folder, name):
        self.servers, self.folder, self.name = servers, folder, name
        self._processes = []
        servers.query("postgres", f"CREATE DATABASE {name}")
        self.settings = {
            "postgres": f"postgresql://pdpp@127.0.0.1:{servers.postgres_port}/{name}",
            "redis": f"redis://127.0.0.1:{servers.redis_port}/0",
            "storage": f"s3://{BUCKET}/{name}",
            "s3_endpoint": servers.endpoint,
        }

    def lone_machine(self, name):
        (self.folder / name).mkdir()
        return Machine(self.folder / name)

    def machine(self, name, **settings):
        return self.configure(self.lone_machine(name), **settings)

    def first_machine(self, **settings):
        machine = self.machine("first", **settings)
        copy_home(machine.home, print)
        return machine

    def configure(self, machine, **settings):
        path = machine.home.config
        document = tomlkit.parse(path.read_text() if path.exists() else "")
        document["cluster"] = self.settings | settings
        path.write_text(tomlkit.dumps(document))
        machine.home = Home(machine.home.root)
        return machine

    def query(self, statement):
        return self.servers.query(self.name, statement)

    def dump(self):
        """Every row of ours and of Dagster's, with bytes as they are."""
        tables = self.query(
            "SELECT schemaname, tablename FROM pg_tables"
            " WHERE schemaname IN ('pdpp_shared', 'public')"
        )
        rows = [row for s, t in tables for row in self.query(f'SELECT * FROM {s}."{t}"')]
        return repr([bytes(v) if isinstance(v, memoryview) else v for row in rows for v in row])

    def objects(self, folder=""):
        pages = self.servers.s3.get_paginator("list_objects_v2")
        listing = pages.paginate(Bucket=BUCKET, Prefix=f"{self.name}/{folder}")
        return sorted(key.partition("/")[2] for key in listing.search("Contents[].Key") if key)

    def read(self, key):
        return self.servers.s3.get_object(Bucket=BUCKET, Key=f"{self.name}/{key}")["Body"].read()

    def write(self, key, content):
        self.servers.s3.put_object(Bucket=BUCKET, Key=f"{self.name}/{key}", Body=content)

    def strays(self):
        """Objects that the catalog does not account for."""
        rows = self.query("SELECT path, document::json -> 'pieces' FROM pdpp_shared.files")
        known = {piece["key"] for _, pieces in rows for piece in pieces}
        return set(self.objects()) - known - {path for path, _ in rows} - {"cluster.json"}

    def is_recording(self, name):
        """Whether a piece of a growing trace has been committed."""
        return self.query(
            f"SELECT 1 FROM pdpp_shared.files WHERE connection = '{name}'"
            " AND json_array_length(document::json -> 'pieces') > 1"
        )

    def delta(self, table, *columns):
        """As another tool reads it: from the bucket, with none of our code."""
        options = {
            "endpoint": self.servers.endpoint,
            "region": "us-east-1",
            "allow_http": "true",
            "access_key_id": ENVIRONMENT["PDPP_S3_ACCESS_KEY_ID"],
            "secret_access_key": ENVIRONMENT["PDPP_S3_SECRET_ACCESS_KEY"],
        }
        delta = DeltaTable(f"{self.settings['storage']}/lake/{table}", storage_options=options)
        rows = pa.table(delta.scan()).select(columns).to_pylist()
        return sorted(tuple(row.values()) for row in rows)

    def start(self, machine, *arguments):
        process = machine.start(*arguments)
        self._processes.append(process)
        return process

    def end_processes(self):
        for process in self._processes:
            kill_with_children(process)
            process.communicate()


def kill_with_children(process):
    """As when its machine loses power: all are frozen first, so that none sees another die."""
    if process.poll() is None:
        parent = psutil.Process(process.pid)
        family = [parent, *parent.children(recursive=True)]
        for step in (psutil.Process.suspend, psutil.Process.kill):
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    step(member)
        process.wait()
