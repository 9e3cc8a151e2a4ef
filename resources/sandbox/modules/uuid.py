"""UUIDs, as in RFC 9562."""

import binascii
import hashlib
import itertools
import os
import re

_CANONICAL = re.compile(r"[0-9a-f]{32}")
_to_int = int
# os.urandom() is a round trip to the server, so it is asked only for a seed.
_SEED = os.urandom(32)
_draws = itertools.count()


class UUID:
    def __init__(self, hex=None, bytes=None, *, int=None, version=None):
        if [hex, bytes, int].count(None) != 2:
            raise TypeError("one of the hex, bytes or int arguments must be given")
        if hex is None:
            hex = f"{int:032x}" if bytes is None else bytes.hex()
        hex = hex.replace("urn:", "").replace("uuid:", "").strip("{}").replace("-", "").lower()
        if not _CANONICAL.fullmatch(hex):
            raise ValueError("badly formed hexadecimal UUID string")
        if version is not None:
            hex = f"{hex[:12]}{version:x}{hex[13:16]}{'89ab'[_to_int(hex[16], 16) % 4]}{hex[17:]}"
        self.hex = hex
        self.int = _to_int(hex, 16)
        self.bytes = binascii.unhexlify(hex)
        self.version = _to_int(hex[12], 16) if hex[16] in "89ab" else None
        self.urn = f"urn:uuid:{self}"

    def __str__(self):
        hex = self.hex
        return f"{hex[:8]}-{hex[8:12]}-{hex[12:16]}-{hex[16:20]}-{hex[20:]}"

    def __repr__(self):
        return f"UUID('{self}')"

    def __eq__(self, other):
        return isinstance(other, UUID) and self.hex == other.hex

    def __hash__(self):
        return hash(self.hex)


def uuid4():
    return UUID(hashlib.sha256(_SEED + str(next(_draws)).encode()).hexdigest()[:32], version=4)


def uuid3(namespace, name):
    return _named(hashlib.md5, namespace, name, 3)


def uuid5(namespace, name):
    return _named(hashlib.sha1, namespace, name, 5)


def _named(algorithm, namespace, name, version):
    name = name.encode() if isinstance(name, str) else name
    return UUID(algorithm(namespace.bytes + name).hexdigest()[:32], version=version)


NAMESPACE_DNS = UUID("6ba7b810-9dad-11d1-80b4-00c04fd430c8")
NAMESPACE_URL = UUID("6ba7b811-9dad-11d1-80b4-00c04fd430c8")
NAMESPACE_OID = UUID("6ba7b812-9dad-11d1-80b4-00c04fd430c8")
NAMESPACE_X500 = UUID("6ba7b814-9dad-11d1-80b4-00c04fd430c8")
