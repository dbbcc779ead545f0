"""What Postgres must not be able to read. Each sealed value starts with its format's version."""

import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.operations.cluster.access import KEY, required

_VERSION = b"\x01"
_SHORTEST_KEY = 32
_NONCE_BYTES, _PUBLIC_BYTES = 12, 32


class WrongKey(UsageError):
    def __init__(self) -> None:
        super().__init__(
            f"${KEY} does not open what this cluster has stored. Set it to the key that"
            " `pdpp cluster copy` was first run with."
        )


class Cipher:
    def __init__(self, secret: bytes) -> None:
        self._aes = AESGCM(HKDF(SHA256(), 32, None, b"pdpp-pipeline cluster").derive(secret))

    @classmethod
    def of_the_cluster(cls) -> "Cipher":
        if len(key := required(KEY)) < _SHORTEST_KEY:
            raise UsageError(
                f"${KEY} has fewer than {_SHORTEST_KEY} characters. Make one with"
                " `openssl rand -hex 32`."
            )
        return cls(os.fsencode(key))

    def seal(self, content: bytes, *place: str) -> bytes:
        """It opens only in the same `place`, so that rows cannot be swapped."""
        nonce = os.urandom(_NONCE_BYTES)
        return _VERSION + nonce + self._aes.encrypt(nonce, content, _joined(place))

    def open(self, sealed: bytes, *place: str) -> bytes:
        nonce, body = sealed[1 : 1 + _NONCE_BYTES], sealed[1 + _NONCE_BYTES :]
        try:
            return self._aes.decrypt(nonce, body, _joined(place))
        except (InvalidTag, ValueError):
            raise WrongKey from None


class Recipient:
    """Its key lives in one process's memory, so what is sent to it is unreadable afterwards."""

    def __init__(self) -> None:
        self._key = X25519PrivateKey.generate()
        self.address = self._key.public_key().public_bytes_raw()

    def open(self, sealed: bytes) -> bytes:
        return self._shared_with(sealed[:_PUBLIC_BYTES]).open(sealed[_PUBLIC_BYTES:])

    @classmethod
    def seal_for(cls, address: bytes, content: bytes) -> bytes:
        sender = cls()
        return sender.address + sender._shared_with(address).seal(content)

    def _shared_with(self, address: bytes) -> Cipher:
        return Cipher(self._key.exchange(X25519PublicKey.from_public_bytes(address)))


def _joined(place: tuple[str, ...]) -> bytes:
    return os.fsencode("\0".join(place))
