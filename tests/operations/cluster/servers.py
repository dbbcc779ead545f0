"""Postgres, Redis and SeaweedFS on loopback, each with a password and a folder of its own."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import boto3
import psycopg2
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.support import eventually, program

BUCKET = "household"
ENVIRONMENT = {
    "PGPASSWORD": "pg-p@ss/5d1c0e",
    "PDPP_REDIS_PASSWORD": "redis-p@ss/77ab31",
    "PDPP_S3_ACCESS_KEY_ID": "s3-key-id-90fe12",
    "PDPP_S3_SECRET_ACCESS_KEY": "s3-secret-c44d08",
    "PDPP_CLUSTER_KEY": "cluster-key-3e9a61b07c52d8f4a1b6e0c9",
}


class Servers:
    def __init__(self):
        self.postgres_port, self.redis_port, self.s3_port, *self.weed_ports = _free_ports(10)
        self._connections = {}
        self.endpoint = f"http://127.0.0.1:{self.s3_port}"
        self.s3 = boto3.session.Session().client(
            "s3",
            endpoint_url=self.endpoint,
            region_name="us-east-1",
            aws_access_key_id=ENVIRONMENT["PDPP_S3_ACCESS_KEY_ID"],
            aws_secret_access_key=ENVIRONMENT["PDPP_S3_SECRET_ACCESS_KEY"],
            config=Config(defaults_mode="standard", retries={"max_attempts": 0}),
        )

    def query(self, database, statement):
        if database not in self._connections:
            place = {"host": "127.0.0.1", "port": self.postgres_port, "dbname": database}
            connection = psycopg2.connect(user="pdpp", password=ENVIRONMENT["PGPASSWORD"], **place)
            connection.autocommit = True
            self._connections[database] = connection
        with self._connections[database].cursor() as cursor:
            cursor.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def are_up(self):
        with suppress(psycopg2.OperationalError, BotoCoreError, ClientError, OSError):
            self.query("postgres", "SELECT 1")
            socket.create_connection(("127.0.0.1", self.redis_port)).close()
            with suppress(ClientError):
                self.s3.create_bucket(Bucket=BUCKET)
            return self.s3.put_object(Bucket=BUCKET, Key="probe", Body=b"x")
        return False


@contextmanager
def running():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = debian[-1] if debian else Path(program("initdb")).resolve()
    redis, weed, servers = program("redis-server"), program("weed"), Servers()
    with ExitStack() as stack:
        # Not pytest's folder, which Postgres's user may not enter.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pdpp-servers-")))
        folder.chmod(0o711)

        def start(name, command, stop=signal.SIGKILL, **options):
            log = stack.enter_context((folder / f"{name}.log").open("wb"))
            arguments, env = list(map(str, command)), {"HOME": str(folder)}
            process = subprocess.Popen(
                arguments, stdout=log, stderr=log, cwd=folder, env=env, **options
            )
            stack.callback(process.wait)
            stack.callback(process.send_signal, stop)

        start("seaweedfs", [weed, *_seaweed_arguments(servers, folder)])
        password = ENVIRONMENT["PDPP_REDIS_PASSWORD"]
        options = ["--bind", "127.0.0.1", "--port", servers.redis_port, "--save", ""]
        start("redis", [redis, *options, "--requirepass", password])
        user = {"user": "nobody"} if os.geteuid() == 0 else {}  # Postgres refuses root.
        data = _new_database_folder(initdb, folder, user)
        options = ["-D", data, "-h", "127.0.0.1", "-p", servers.postgres_port, "-k", "", "-F"]
        start("postgres", [initdb.with_name("postgres"), *options], signal.SIGQUIT, **user)
        eventually(servers.are_up)
        yield servers


def _new_database_folder(initdb, folder, user):
    data, password = folder / "postgres", folder / "password"
    data.mkdir()
    password.write_text(ENVIRONMENT["PGPASSWORD"])
    for path in (data, password) if user else ():
        shutil.chown(path, **user)
    options = ["-U", "pdpp", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "--no-sync"]
    command = [initdb, "-D", data, f"--pwfile={password}", *options]
    subprocess.run(command, check=True, capture_output=True, cwd=folder, **user)
    return data


def _seaweed_arguments(servers, folder):
    keys = {
        "accessKey": ENVIRONMENT["PDPP_S3_ACCESS_KEY_ID"],
        "secretKey": ENVIRONMENT["PDPP_S3_SECRET_ACCESS_KEY"],
    }
    actions = ["Admin", "Read", "Write", "List"]
    identities = {"identities": [{"name": "pdpp", "credentials": [keys], "actions": actions}]}
    (folder / "s3.json").write_text(json.dumps(identities))
    (folder / "seaweedfs").mkdir()
    names = [
        f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")
    ]
    options = {
        **dict(zip([*names, "s3.port.grpc"], servers.weed_ports, strict=True)),
        **dict.fromkeys(("ip", "ip.bind", "s3.ip.bind"), "127.0.0.1"),
        "dir": folder / "seaweedfs",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 64,
        "filer.localSocket": folder / "filer.sock",
        "s3": "true",
        "s3.config": folder / "s3.json",
        "s3.localSocket": folder / "s3.sock",
        "s3.port": servers.s3_port,
        "s3.port.iceberg": 0,
    }
    return ["server", *(f"-{name}={value}" for name, value in options.items())]


def _free_ports(count):
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]
