"""Splitting, joining and quoting URLs."""

import binascii
import re

import _server

_URL = re.compile(r"(?s)(?:([A-Za-z][A-Za-z0-9+.-]*):)?(?://([^/?#]*))?([^?#]*)(?:\?([^#]*))?(?:#(.*))?")
_IGNORED = re.compile(r"^[\x00-\x20]+|[\t\r\n]")
_ESCAPES = re.compile(r"((?:%[0-9A-Fa-f]{2})+)")
_UNRESERVED = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-~"
_WITH_PARAMS = ("", "ftp", "http", "https", "imap", "rtsp", "sftp", "sip", "sips", "tel")
_WITH_HOST = ("file", "ftp", "git", "git+ssh", "http", "https", "imap", "rtsp", "sftp", "svn", "ws", "wss")


class _Parts:
    """Stands in for a named tuple, which the sandbox cannot subclass."""

    def __init__(self, *values):
        self._values = values
        for name, value in zip(self._fields, values, strict=True):
            setattr(self, name, value)
        credentials, at, address = self.netloc.rpartition("@")
        username, colon, password = credentials.partition(":")
        self.username = username if at else None
        self.password = password if colon else None
        if address.startswith("["):
            host, _, rest = address[1:].partition("]")
            port = rest.partition(":")[2]
        else:
            host, _, port = address.partition(":")
        self.hostname = host.lower() or None
        # With a port that is not a number, the attribute is missing. So only reading it fails, as in Python.
        if not port or (port.isascii() and port.isdigit() and int(port) <= 65535):
            self.port = int(port) if port else None

    def __iter__(self):
        return iter(self._values)

    def __getitem__(self, index):
        return self._values[index]

    def __eq__(self, other):
        return self._values == (other._values if isinstance(other, _Parts) else other)

    def __hash__(self):
        return hash(self._values)

    def __repr__(self):
        fields = ", ".join([f"{name}={value!r}" for name, value in self._asdict().items()])
        return f"{type(self).__name__}({fields})"

    def _asdict(self):
        return dict(zip(self._fields, self._values, strict=True))

    def _replace(self, **changes):
        return type(self)(*{**self._asdict(), **changes}.values())


class SplitResult(_Parts):
    _fields = ("scheme", "netloc", "path", "query", "fragment")

    def geturl(self):
        return urlunsplit(self)


class ParseResult(_Parts):
    _fields = ("scheme", "netloc", "path", "params", "query", "fragment")

    def geturl(self):
        return urlunparse(self)


def _split(url, default_scheme):
    scheme, netloc, path, query, fragment = [
        part or "" for part in _URL.match(_IGNORED.sub("", url)).groups()
    ]
    if ("[" in netloc) != ("]" in netloc):
        raise ValueError("Invalid IPv6 URL")
    return scheme.lower() or default_scheme, netloc, path, query, fragment


def urlsplit(url, scheme=""):
    return SplitResult(*_split(url, scheme))


def urlparse(url, scheme=""):
    scheme, netloc, path, query, fragment = _split(url, scheme)
    params = ""
    if scheme in _WITH_PARAMS:
        folder, slash, last = path.rpartition("/")
        last, _, params = last.partition(";")
        path = folder + slash + last
    return ParseResult(scheme, netloc, path, params, query, fragment)


def urlunsplit(components):
    scheme, netloc, url, query, fragment = list(components)
    if netloc or url.startswith("//") or (scheme in _WITH_HOST and url[:1] in ("", "/")):
        url = f"//{netloc or ''}{'' if url[:1] in ('', '/') else '/'}{url}"
    url = f"{scheme}:{url}" if scheme else url
    return url + (f"?{query}" if query else "") + (f"#{fragment}" if fragment else "")


def urlunparse(components):
    scheme, netloc, path, params, query, fragment = list(components)
    return urlunsplit((scheme, netloc, f"{path};{params}" if params else path, query, fragment))


def urljoin(base, url):
    return _server.join_url(base, url)


def quote(string, safe="/", encoding=None, errors=None):
    data = string.encode(encoding or "utf-8", errors or "strict") if isinstance(string, str) else string
    if not isinstance(data, bytes):
        raise TypeError("quote() expected a string or bytes")
    kept = _UNRESERVED + (safe.encode("ascii", "ignore") if isinstance(safe, str) else safe)
    return "".join([chr(byte) if byte in kept else f"%{byte:02X}" for byte in data])


def quote_plus(string, safe="", encoding=None, errors=None):
    return quote(string, safe + " ", encoding, errors).replace(" ", "+")


def unquote(string, encoding="utf-8", errors="replace"):
    parts = _ESCAPES.split(string)
    for index in range(1, len(parts), 2):
        parts[index] = binascii.unhexlify(parts[index].replace("%", "")).decode(encoding, errors)
    return "".join(parts)


def unquote_plus(string, encoding="utf-8", errors="replace"):
    return unquote(string.replace("+", " "), encoding, errors)


def urlencode(query, doseq=False, safe="", encoding=None, errors=None, quote_via=quote_plus):
    def encode(value):
        return quote_via(value if isinstance(value, bytes) else str(value), safe, encoding, errors)

    pairs = []
    for key, value in query.items() if isinstance(query, dict) else query:
        values = value if doseq and isinstance(value, (list, tuple, set, dict, range)) else [value]
        pairs += [f"{encode(key)}={encode(each)}" for each in values]
    return "&".join(pairs)


def parse_qsl(qs, keep_blank_values=False, *, encoding="utf-8", errors="replace", separator="&"):
    pairs = [pair.partition("=") for pair in qs.split(separator) if pair]
    return [
        (unquote_plus(name, encoding, errors), unquote_plus(value, encoding, errors))
        for name, _, value in pairs
        if value or keep_blank_values
    ]


def parse_qs(qs, keep_blank_values=False, **options):
    found = {}
    for name, value in parse_qsl(qs, keep_blank_values, **options):
        found.setdefault(name, []).append(value)
    return found
