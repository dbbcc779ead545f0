"""After a commit: Delta logs are copied to where other tools look, and the rest is swept.

All of it may be repeated, and none of it does harm when it comes late from a stalled machine.
"""

import msgspec

from pdpp_pipeline.operations.cluster.catalog import Catalog, write_catalog
from pdpp_pipeline.operations.cluster.errors import ClusterError
from pdpp_pipeline.operations.cluster.leases import Lease
from pdpp_pipeline.operations.cluster.membership import Cluster
from pdpp_pipeline.operations.cluster.working_copy import is_delta_log, is_in_lake


def objects_folder(name: str) -> str:
    return f"objects/{name}/"


def clean_up(cluster: Cluster, lease: Lease, catalog: Catalog) -> None:
    bucket, folders = cluster.bucket, (objects_folder(lease.name), f"lake/{lease.name}/")
    objects, lake = map(bucket.listing, folders)
    uploads = [upload for folder in folders for upload in bucket.open_uploads(folder)]
    lease.renew()  # So these lists hold nothing of a later holder, whose names will all be new.
    used = {piece.key for entry in catalog.values() for piece in entry.pieces}
    # First, so that an earlier holder's late copy of a withdrawn log finds no source.
    bucket.delete(sorted(objects.keys() - used))
    bucket.abort(uploads)
    surplus = lake.keys() - catalog.keys()
    for key in sorted(filter(is_delta_log, surplus), reverse=True):
        lease.renew()  # The one kind of name that comes back, when a table is made anew.
        bucket.delete_if_unchanged(key, lake[key])
    mirrored = {}
    for path, entry in sorted(catalog.items()):  # A log's files sort in the order of its commits.
        source = entry.pieces[0].key
        if is_in_lake(path) and source != path and not (entry.mirrored and path in lake):
            try:
                bucket.copy(source, path)
            except ClusterError:
                lease.renew()  # It is no fault if a later holder has swept the source.
                raise
            mirrored[path] = msgspec.structs.replace(entry, mirrored=True)
    bucket.delete(sorted(key for key in surplus if not is_delta_log(key)))
    if mirrored:
        with lease.fenced() as sql:
            write_catalog(sql, lease.name, mirrored)
        catalog |= mirrored
