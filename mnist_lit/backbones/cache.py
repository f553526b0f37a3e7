"""Features on disk. SQLite lets runs that start together share them."""

import os
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import platformdirs

from mnist_lit.core.text import note

MOST_BYTES = 2**30  # Past it, the features that were used longest ago go.
_TABLE = """
create table if not exists features (key blob primary key, used real, value blob);
create index if not exists by_use on features (used);
"""


class FeatureCache:
    def __init__(self) -> None:
        folder = os.environ.get("MNIST_LIT_CACHE") or platformdirs.user_cache_dir("mnist-lit")
        self.path: Path | str = Path(folder) / "features.sqlite"

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        found, among = {}, f"where key in ({','.join('?' * len(keys))})"
        with self._opened() as database:
            database.execute(
                f"update features set used = max(used, ?) {among}", (time.time(), *keys)
            )
            found = dict(database.execute(f"select key, value from features {among}", keys))
        return found  # noqa: RET504  It stays empty if the cache fails.

    def put(self, values: Mapping[bytes, bytes]) -> None:
        rows = [(key, time.time(), value) for key, value in values.items()]
        with self._opened() as database:
            database.executemany("insert or replace into features values (?, ?, ?)", rows)
            while _bytes_used(database) > MOST_BYTES:
                oldest = "select key from features order by used limit 16"
                database.execute(f"delete from features where key in ({oldest})")

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        """A cache that fails costs time, but not the run."""
        try:
            database = self._connect()
        except (OSError, sqlite3.Error) as error:
            self._give_up(error)
            database = self._connect()
        try:
            with closing(database), database:
                yield database
        except sqlite3.Error as error:
            self._give_up(error)

    def _connect(self) -> sqlite3.Connection:
        Path(self.path).parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self.path, timeout=60)
        database.executescript(_TABLE)
        return database

    def _give_up(self, error: Exception) -> None:
        note(f"Features are not cached, since {self.path} cannot be used: {error}.")
        self.path = ":memory:"


def _bytes_used(database: sqlite3.Connection) -> int:
    pages, free, size = (
        database.execute(f"pragma {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size)
