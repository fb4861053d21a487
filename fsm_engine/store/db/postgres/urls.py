"""From a URL as libpq, asyncpg or SQLAlchemy would take it to one for psycopg.

A mistyped URL may have its password anywhere, so no error quotes any part of it.
"""

import re

import sqlalchemy as sa
from psycopg.pq import Conninfo

DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}
_ONLY_ASYNCPG = {"ssl", "prepared_statement_cache_size", "statement_cache_size", "async_fallback"}
_OPTIONS = {option.keyword.decode() for option in Conninfo.get_defaults()} | _ONLY_ASYNCPG
_QUERY = re.compile(rf"\?(?=(?:[^?]*&)?(?:{'|'.join(_OPTIONS)})=)")
# The user and the password are as SQLAlchemy finds them.
_PARTS = re.compile(r"(\w[\w+]*://(?:[^:/]*(?::[^@]*)?@)?)([^/?]*)(.*)", re.DOTALL)
_HOST = re.compile(r"(?:\[([^]]+)\]|([^:]*))(?::([0-9]*))?")
_STRAY_AT = "write each @ in its password or its database's name as %40"


def for_psycopg(given: str | sa.URL) -> sa.URL:
    url = _parsed(given) if isinstance(given, str) else refuse_if_misread(given)
    if url.query.keys() & {"password", "sslpassword"} and url.query.keys() - _OPTIONS:
        raise ValueError("it has an unknown option; write each & in its password as %26")
    query = {**DEFAULTS, **url.query, "client_encoding": "utf8"}
    if ssl := query.get("ssl"):
        mode = str(ssl).lower().replace("_", "-")
        mode = {"true": "require", "false": "disable"}.get(mode, mode)
        if query.setdefault("sslmode", mode) != mode:
            raise ValueError("its `ssl` and `sslmode` differ")
    return url.set(drivername="postgresql+psycopg", query=query).difference_update_query(_ONLY_ASYNCPG)


def refuse_if_misread(url: sa.URL) -> sa.URL:
    """SQLAlchemy ends a password at its first @, and takes the rest for the host and the database."""
    if "@" in (url.host or "") or {"@", "/"} <= set(url.database or ""):
        raise ValueError(_STRAY_AT)
    return url


def _parsed(text: str) -> sa.URL:
    # The query goes apart, or an @ in it would make a password of all that comes before.
    address, *query = _QUERY.split(text, maxsplit=1)
    [(start, places, rest)] = _PARTS.findall(address)
    if "@" in places + rest:
        raise ValueError(_STRAY_AT)
    hosts, ports = zip(*map(_host_and_port, places.split(",")), strict=True)
    url = sa.make_url(start + (places if len(hosts) == 1 else "") + rest)
    url = url.update_query_string("".join(query), append=True)
    if len(hosts) == 1:
        return url
    ports = tuple(port or str(url.query.get("port", "")) for port in ports)
    # libpq's default is the first that answers, which after a failover may be a standby.
    chosen = {"target_session_attrs": "primary", **url.query}
    return url.set(query={**chosen, "host": ",".join(hosts), "port": ",".join(ports)})


def _host_and_port(place: str) -> tuple[str, str]:
    if not (found := _HOST.fullmatch(place)):
        raise ValueError("its port is not a number")
    return found[1] or found[2], found[3] or ""
