"""The file that a SQLite URL names."""

import os
import threading
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import sqlalchemy as sa

from fsm_engine.errors import StorageError

# Closing a file drops every lock that the process has on it, so no thread may connect while another creates it.
_creating = threading.Lock()


def is_uri(url: sa.URL) -> bool:
    return "uri" in url.query and str(url.database).startswith("file:")


def named_by(url: sa.URL) -> Path | None:
    """None for a database in memory."""
    name = url.database or ""
    if is_uri(url):
        from urllib.request import url2pathname

        name = url2pathname(urlsplit(name).path)
    if name in ("", ":memory:") or url.query.get("mode") == "memory" or url.query.get("vfs") == "memdb":
        return None
    return Path(name).expanduser().absolute()


def ensure_exists(file: Path, *, may_create: bool) -> None:
    """A new one is for its owner only. SQLite gives the -wal and -shm files the same permissions."""
    try:
        with _creating, suppress(FileExistsError):
            if file.exists():
                return
            if not may_create:
                raise StorageError(f"there is no database at {file}")
            Path(os.path.realpath(file)).touch(0o600, exist_ok=False)
    except (FileNotFoundError, NotADirectoryError):
        raise StorageError(f"cannot create {file}: its folder does not exist") from None
    except OSError as error:
        raise StorageError(f"cannot open {file}: {error.strerror}") from None
