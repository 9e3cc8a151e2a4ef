"""Reads the URL of a database.

No driver ever sees the URL. Drivers accept options that connect somewhere else or read a file on this
machine, such as `host`, `unix_socket` and `sslkey`, and the address rules could not bind those.

The errors here never quote the URL: in a malformed one, any part may be a piece of the password.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, cast, get_args
from urllib.parse import parse_qsl, unquote

Dialect = Literal["postgresql", "mysql", "sqlite"]
TlsMode = Literal["disable", "prefer", "require", "verify-ca", "verify-full"]
ChannelBinding = Literal["disable", "prefer", "require"]

DIALECTS: dict[str, Dialect] = {
    "postgresql": "postgresql",
    "postgres": "postgresql",
    "mysql": "mysql",
    "mariadb": "mysql",
    "sqlite": "sqlite",
}
DEFAULT_PORTS = {"postgresql": 5432, "mysql": 3306}
TLS_OPTIONS = ("sslmode", "ssl-mode", "ssl_mode")
TLS_MODES: dict[str, TlsMode] = {
    "disable": "disable",
    "prefer": "prefer",
    "require": "require",
    "verify-ca": "verify-ca",
    "verify-full": "verify-full",
    # MySQL's names for the same modes.
    "disabled": "disable",
    "preferred": "prefer",
    "required": "require",
    "verify-identity": "verify-full",
}

# A driver's name, as in SQLAlchemy's `postgresql+psycopg2://`, is ignored.
SCHEME = re.compile(r"(?P<name>[a-z]+)(\+\w+)?://", re.IGNORECASE)
# The password extends to the last "@", so one that is pasted without percent-encoding is still read whole.
SERVER = re.compile(
    r"""(?P<user>[^:/?]+) (:(?P<password>.*))?
    @ (?P<host>\w[\w.-]* | \[[0-9a-fA-F:.]+\]) (:(?P<port>[0-9]{1,5}))?
    (/(?P<database>[^/?@]*))? (\?(?P<options>[^@]*))?""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class ServerUrl:
    dialect: Dialect
    host: str
    port: int
    database: str | None
    user: str
    password: str = field(repr=False)
    tls_mode: TlsMode | None
    channel_binding: ChannelBinding = "disable"


def dialect_of(url: str) -> Dialect | None:
    scheme = SCHEME.match(url.strip())
    return DIALECTS.get(scheme["name"].lower()) if scheme else None


def parse_url(url: str) -> ServerUrl | Path:
    """Return the server that the URL names, or the file if it is SQLite's. Raises ValueError."""
    if (dialect := dialect_of(url)) is None:
        raise ValueError('The URL must begin with "postgresql://", "mysql://" or "sqlite://".')
    rest = url.strip().partition("://")[2]
    # In PostgreSQL's first message, a NUL would end the name and begin a setting.
    if not unquote(rest).isprintable():
        raise ValueError("The URL contains a line break or another control character.")
    if dialect == "sqlite":
        if not rest.startswith("/") or "?" in rest:
            raise ValueError("Write sqlite:///PATH, with the file's absolute path and no options.")
        return Path("/", unquote(rest).lstrip("/"))
    parts = SERVER.fullmatch(rest)
    if not parts or not 0 < (port := int(parts["port"] or DEFAULT_PORTS[dialect])) < 65_536:
        raise ValueError(
            f"Write the URL as {dialect}://USER:PASSWORD@HOST:PORT/DATABASE, with one host and no Unix "
            "socket. The password and the port are optional."
        )
    options = {
        name.lower(): value for name, value in parse_qsl(parts["options"] or "", keep_blank_values=True)
    }
    binding = options.pop("channel_binding", "disable") if dialect == "postgresql" else "disable"
    if binding not in get_args(ChannelBinding):
        raise ValueError('"channel_binding" must be disable, prefer or require.')
    return ServerUrl(
        dialect=dialect,
        host=parts["host"].strip("[]"),
        port=port,
        database=unquote(parts["database"] or "") or None,
        user=unquote(parts["user"]),
        password=unquote(parts["password"] or ""),
        tls_mode=_tls_mode(options),
        channel_binding=cast(ChannelBinding, binding),
    )


def _tls_mode(options: dict[str, str]) -> TlsMode | None:
    mode = None
    for name, value in options.items():
        if name not in TLS_OPTIONS:
            raise ValueError(
                'The only options that the URL may have are "sslmode" and, for PostgreSQL, '
                '"channel_binding". Remove the others. To trust a private certificate, set "ca_certificate".'
            )
        if (mode := TLS_MODES.get(value.lower().replace("_", "-"))) is None:
            raise ValueError('"sslmode" must be disable, prefer, require, verify-ca or verify-full.')
    return mode
