"""S3, under the cluster's prefix. Transfers stream, and every one is hashed."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import IO, TypeVar

import boto3
from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from pdpp_pipeline.home.settings.model import ClusterSettings
from pdpp_pipeline.operations.cluster.access import S3_KEY_ID, S3_SECRET, required
from pdpp_pipeline.operations.cluster.catalog import Piece
from pdpp_pipeline.operations.cluster.errors import ClusterError, DamagedObject
from pdpp_pipeline.store.lake.threads import in_parallel

_PART_BYTES, _MOST_PARTS = 8 * 2**20, 9_000
_AT_ONCE = 4
_KEYS_A_REQUEST = 1000
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class _Hashing:
    """The next `size` bytes of a file, or fewer if it has shrunk."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file, self._size = file, size
        self.digest, self.count = hashlib.sha256(), 0

    def read(self, amount: int | None = None) -> bytes:
        left = self._size - self.count
        block = self._file.read(left if amount is None or amount < 0 else min(amount, left))
        self.digest.update(block)
        self.count += len(block)
        return block


class Bucket:
    def __init__(self, settings: ClusterSettings) -> None:
        self._settings = settings
        self._name, _, prefix = settings.storage.removeprefix("s3://").strip("/").partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        # With credentials, region and mode all given, botocore asks no metadata service.
        self._s3 = boto3.session.Session().client(
            "s3",
            endpoint_url=settings.s3_endpoint,
            region_name=settings.s3_region,
            aws_access_key_id=required(S3_KEY_ID),
            aws_secret_access_key=required(S3_SECRET),
            config=Config(
                defaults_mode="standard",
                ignore_configured_endpoint_urls=True,
                connect_timeout=10,
                retries={"mode": "standard", "max_attempts": 3},
                s3={"addressing_style": "path" if settings.s3_endpoint else "auto"},
                request_checksum_calculation="when_required",
                response_checksum_validation="when_required",
            ),
        )

    def create_if_missing(self) -> None:
        with self._explained():
            try:
                self._s3.head_bucket(Bucket=self._name)
            except ClientError as error:
                if _status(error) != 404:
                    raise
                region = self._settings.s3_region
                place = {"CreateBucketConfiguration": {"LocationConstraint": region}}
                self._s3.create_bucket(Bucket=self._name, **{} if region == "us-east-1" else place)

    def upload(self, key: str, file: IO[bytes], size: int) -> Piece:
        source, part = _Hashing(file, size), max(_PART_BYTES, size // _MOST_PARTS)
        config = TransferConfig(part, multipart_chunksize=part, use_threads=False)
        with self._explained():
            self._s3.upload_fileobj(source, self._name, self._prefix + key, Config=config)
        return Piece(key, source.count, source.digest.hexdigest())

    def blocks(self, key: str) -> Iterator[bytes]:
        with self._explained(key):
            reply = self._s3.get_object(Bucket=self._name, Key=self._prefix + key)
            with closing(reply["Body"]) as body:
                yield from body.iter_chunks(2**20)

    def checked_blocks(self, pieces: Iterable[Piece]) -> Iterator[bytes]:
        for piece in pieces:
            digest = hashlib.sha256()
            for block in self.blocks(piece.key):
                digest.update(block)
                yield block
            if digest.hexdigest() != piece.sha256:
                raise self._damaged(piece.key, "has other bytes than were committed")

    def copy(self, source: str, target: str) -> None:
        origin = {"Bucket": self._name, "Key": self._prefix + source}
        with self._explained(source):
            self._s3.copy_object(Bucket=self._name, Key=self._prefix + target, CopySource=origin)

    def listing(self, folder: str) -> dict[str, str]:
        """The ETag of each key."""
        pages = self._s3.get_paginator("list_objects_v2")
        with self._explained():
            return {
                item["Key"].removeprefix(self._prefix): item["ETag"]
                for page in pages.paginate(Bucket=self._name, Prefix=self._prefix + folder)
                for item in page.get("Contents", ())
            }

    def delete(self, keys: Sequence[str]) -> None:
        for at in range(0, len(keys), _KEYS_A_REQUEST):
            batch = [{"Key": self._prefix + key} for key in keys[at : at + _KEYS_A_REQUEST]]
            with self._explained():
                reply = self._s3.delete_objects(Bucket=self._name, Delete={"Objects": batch})
            for refusal in reply.get("Errors", ()):
                raise self._failed(f"it did not delete {refusal['Key']} ({refusal['Code']})")

    def delete_if_unchanged(self, key: str, etag: str) -> None:
        with self._explained():
            try:
                self._s3.delete_object(Bucket=self._name, Key=self._prefix + key, IfMatch=etag)
            except ClientError as error:
                if _status(error) == 501:  # A store without conditional deletes.
                    self.delete([key])
                elif _status(error) not in (404, 412):
                    raise

    def open_uploads(self, folder: str) -> list[tuple[str, str]]:
        """Those in parts that were never completed. No listing shows their bytes."""
        pages = self._s3.get_paginator("list_multipart_uploads")
        with self._explained():
            return [
                (upload["Key"], upload["UploadId"])
                for page in pages.paginate(Bucket=self._name, Prefix=self._prefix + folder)
                for upload in page.get("Uploads", ())
            ]

    def abort(self, uploads: Iterable[tuple[str, str]]) -> None:
        for key, upload in uploads:
            with self._explained():
                self._s3.abort_multipart_upload(Bucket=self._name, Key=key, UploadId=upload)

    @contextmanager
    def _explained(self, needed: str | None = None) -> Iterator[None]:
        try:
            yield
        except ClientError as error:
            if needed and _status(error) == 404:
                raise self._damaged(needed, "is gone") from None
            # The code alone: some stores' messages repeat the access key.
            raise self._failed(f"{error.operation_name} got {_code(error)}") from None
        except (BotoCoreError, Boto3Error) as error:
            raise self._failed(str(error).rstrip(".")) from None

    def _damaged(self, key: str, problem: str) -> DamagedObject:
        place = f"s3://{self._name}/{self._prefix}{key}"
        return DamagedObject(f"{place} {problem}. Restore it from a backup.")

    def _failed(self, cause: str) -> ClusterError:
        return ClusterError(
            f"The storage {self._settings.storage} failed: {cause}. Check that it runs, and"
            f" ${S3_KEY_ID} and ${S3_SECRET}. Then try again."
        )


def side_by_side(transfer: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """Most files are small, and their time goes into waiting."""
    return in_parallel(transfer, list(items), _AT_ONCE)


def _status(error: ClientError) -> int:
    return int(error.response["ResponseMetadata"]["HTTPStatusCode"])


def _code(error: ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code") or _status(error))
