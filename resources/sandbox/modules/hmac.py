"""HMAC, as in RFC 2104."""

import hashlib


class HMAC:
    def __init__(self, key, msg=None, digestmod=None):
        if not isinstance(key, bytes):
            raise TypeError(f"key: expected bytes, but got {type(key).__name__!r}")
        if not digestmod:
            raise TypeError("Missing required argument 'digestmod'.")
        self._algorithm = digestmod if isinstance(digestmod, str) else digestmod().name
        self._inner = hashlib.new(self._algorithm)
        self.name = f"hmac-{self._inner.name}"
        self.block_size = self._inner.block_size
        self.digest_size = self._inner.digest_size
        if len(key) > self.block_size:
            key = hashlib.new(self._algorithm, key).digest()
        self._key = key.ljust(self.block_size, b"\0")
        self._inner.update(bytes([byte ^ 0x36 for byte in self._key]))
        if msg is not None:
            self._inner.update(msg)

    def update(self, msg):
        self._inner.update(msg)

    def copy(self):
        other = HMAC(self._key, None, self._algorithm)
        other._inner = self._inner.copy()
        return other

    def digest(self):
        outer_key = bytes([byte ^ 0x5C for byte in self._key])
        return hashlib.new(self._algorithm, outer_key + self._inner.digest()).digest()

    def hexdigest(self):
        return self.digest().hex()


def new(key, msg=None, digestmod=None):
    return HMAC(key, msg, digestmod)


def digest(key, msg, digest):
    return HMAC(key, msg, digest).digest()


def compare_digest(a, b):
    if type(a) is not type(b) or not isinstance(a, (str, bytes)):
        raise TypeError("compare_digest() needs two strings, or two bytes objects")
    if isinstance(a, str):
        a, b = a.encode(), b.encode()
    # Comparing hashes takes a time that says nothing about where the values differ.
    return hashlib.sha256(a).digest() == hashlib.sha256(b).digest()
