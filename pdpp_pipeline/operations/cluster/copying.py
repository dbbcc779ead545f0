"""Copying a home into a cluster, of which it is then a working copy."""

from collections.abc import Callable
from dataclasses import dataclass

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.inbox import Inbox
from pdpp_pipeline.home.locks import locked
from pdpp_pipeline.home.names import CONNECTION_NAME
from pdpp_pipeline.home.settings.connection import BUILT_IN, Connection, load_connections
from pdpp_pipeline.home.settings.file import read_config
from pdpp_pipeline.home.settings.model import ConnectionSettings
from pdpp_pipeline.home.settings.secrets import HOME_SECRETS, SecretStore
from pdpp_pipeline.operations.cluster.bucket import side_by_side
from pdpp_pipeline.operations.cluster.catalog import Piece
from pdpp_pipeline.operations.cluster.errors import ClusterError
from pdpp_pipeline.operations.cluster.holding import Hold, hold_of, leased
from pdpp_pipeline.operations.cluster.leases import lease_statuses
from pdpp_pipeline.operations.cluster.ledger_rows import local_rows
from pdpp_pipeline.operations.cluster.membership import Cluster
from pdpp_pipeline.operations.cluster.pulling import Committed
from pdpp_pipeline.operations.cluster.refreshing import refresh
from pdpp_pipeline.operations.cluster.shared_inbox import SharedInbox
from pdpp_pipeline.operations.cluster.shared_secrets import SharedSecrets
from pdpp_pipeline.operations.cluster.working_copy import WorkingCopy, is_draft, is_in_lake
from pdpp_pipeline.runs.inputs import input_paths
from pdpp_pipeline.runs.recovery import recover
from pdpp_pipeline.store.inventory import stored_connections

_SECONDS_TO_WAIT_FOR_A_RUN = 600


@dataclass(frozen=True)
class Verified:
    connection: str
    files: int
    bytes: int
    ledger_rows: int


def copy_home(home: Home, inform: Callable[[str], None]) -> list[Verified]:
    """Once the home has joined, it only verifies."""
    cluster = Cluster(home)
    cluster.found()
    verified = []
    if cluster.has_joined:
        refresh(home)
        with cluster.transaction() as sql:
            names = sorted(filter(CONNECTION_NAME.fullmatch, lease_statuses(sql)))
        for name in names:
            with locked(home, name, _SECONDS_TO_WAIT_FOR_A_RUN):
                hold_of(home, name).commit()
                verified.append(_verify(cluster, hold_of(home, name)))
        return verified
    if cluster.identity.home_id != home.id:
        raise UsageError(
            f"The cluster in {cluster.settings.postgres} was made from another home, and two cannot"
            " be merged. Join it with an empty home, or choose another database and prefix."
        )
    alone = Home(home.root, alone=True)
    config = read_config(alone)
    names = sorted({*stored_connections(alone), *config.connections})
    for name in filter(CONNECTION_NAME.fullmatch, names):
        with locked(alone, name, _SECONDS_TO_WAIT_FOR_A_RUN):
            recover(alone, name, inform)
            with leased(cluster, WorkingCopy(alone, name), _SECONDS_TO_WAIT_FOR_A_RUN) as hold:
                _send(cluster, hold)
                verified.append(_verify(cluster, hold))
        settings = config.connections.get(name)
        keys = settings.secrets if isinstance(settings, ConnectionSettings) else []
        _copy_secrets(cluster, alone.backend.secrets(name), name, keys, inform)
    notices = [e.removeprefix("secret:") for e in config.settings.notify if e.startswith("secret:")]
    _copy_secrets(cluster, alone.backend.secrets(HOME_SECRETS), HOME_SECRETS, notices, inform)
    cluster.join()
    refresh(home)  # The settings go last, so that no schedule starts on half a connection.
    _name_what_stays(home, inform)
    return verified


def _name_what_stays(home: Home, inform: Callable[[str], None]) -> None:
    for name, connection in load_connections(home).items():
        for path in (
            [connection.cwd, *input_paths(connection)] if isinstance(connection, Connection) else ()
        ):
            if not (path.is_relative_to(BUILT_IN) or path.is_relative_to(home.root / "taps")):
                inform(f"{name} needs {path}, which is not copied. Give it to every worker.")


def _send(cluster: Cluster, hold: Hold) -> None:
    """Never over what the cluster has: if that differs, verifying says so."""
    home, name = hold.copy.home, hold.copy.name
    hold.copy.note(revision=None, recording=None)
    if hold.pusher.committed.revision:
        hold.pusher.clean_up()
        return
    SharedInbox(home, name, cluster).adopt(Inbox(home, name))
    if not hold.commit():
        raise UsageError(
            f"{name} has unfinished work. Take [cluster] out of {home.config}, do what"
            " `pdpp doctor` says, put it back, and copy again."
        )


def _verify(cluster: Cluster, hold: Hold) -> Verified:
    """Every byte is read back from the bucket, and every row from Postgres."""
    copy, bucket = hold.copy, cluster.bucket
    stored, rows = Committed.read(cluster, copy.name), local_rows(copy.home, copy.name)
    catalog, present = stored.catalog, {path for path in copy.files() if not is_draft(path)}

    def is_intact(path: str) -> bool:
        pieces = catalog[path].pieces
        in_place = [Piece(path, p.size, p.sha256) for p in pieces if p.key != path]
        for _ in bucket.checked_blocks([*pieces, *(in_place if is_in_lake(path) else ())]):
            pass
        return len(pieces) > 1 or copy.has_bytes(path, catalog[path])

    damaged = [p for p, ok in zip(catalog, side_by_side(is_intact, catalog), strict=True) if not ok]
    if (differing := sorted({*damaged, *(present ^ catalog.keys())})) or stored.rows != rows:
        raise ClusterError(
            f"The cluster's {copy.name} is not this home's: they differ in"
            f" {differing[0] if differing else 'the ledger'}. Neither was changed. To use the"
            " cluster's, join it with an empty home; to use this one, copy it to a new cluster."
        )
    size = sum(entry.size for entry in catalog.values())
    return Verified(copy.name, len(catalog), size, sum(map(len, rows.values())))


def _copy_secrets(
    cluster: Cluster, local: SecretStore, name: str, keys: list[str], inform: Callable[[str], None]
) -> None:
    shared = SharedSecrets(cluster, name)
    for key in keys:
        if shared.get(key) is not None:
            continue
        if (value := local.get(key)) is None:
            inform(f"The secret {key} of {name} is not here. Run `pdpp secret set {name} {key}`.")
        else:
            shared.set(key, value)
