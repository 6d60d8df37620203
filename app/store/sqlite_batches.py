"""Batches in an SQLite file, for a server without Redis."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from msgspec.msgpack import decode, encode

from app.store.batches import VERSION, Batch, Item, Progress
from app.store.sqlite_file import SqliteFile

T = TypeVar("T")

_SCHEMA = """
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA foreign_keys = ON;
CREATE TABLE IF NOT EXISTS batches (
    id TEXT PRIMARY KEY, expires_at REAL, pending INT, ok INT, error INT, cancelled INT, record BLOB);
CREATE TABLE IF NOT EXISTS sources (
    batch TEXT REFERENCES batches ON DELETE CASCADE, position INT, body BLOB, PRIMARY KEY (batch, position));
CREATE TABLE IF NOT EXISTS items (
    batch TEXT REFERENCES batches ON DELETE CASCADE, position INT, pending INT, record BLOB,
    PRIMARY KEY (batch, position));
CREATE INDEX IF NOT EXISTS pending_items ON items (batch, position) WHERE pending;
CREATE TABLE IF NOT EXISTS pins (name TEXT PRIMARY KEY, expires_at REAL, entry BLOB);
CREATE INDEX IF NOT EXISTS expiring_pins ON pins (expires_at);
"""


class SqliteBatches:
    def __init__(self, folder: Path) -> None:
        self.file = SqliteFile(folder / f"batches-v{VERSION}.sqlite3", _SCHEMA)

    def close(self) -> None:
        self.file.close()

    async def create(self, batch: Batch, sources: Sequence[bytes], items: Sequence[Item]) -> None:
        def write(db: sqlite3.Connection) -> None:
            _purge(db)
            failed = sum(item.status == "error" for item in items)
            row = (batch.id, batch.expires_at, batch.size - failed, failed, encode(batch))
            if db.execute("INSERT OR IGNORE INTO batches VALUES (?, ?, ?, 0, ?, 0, ?)", row).rowcount:
                db.executemany("INSERT INTO sources VALUES (?, ?, ?)", ((batch.id, *s) for s in enumerate(sources)))
                rows = ((batch.id, index, item.status == "pending", encode(item)) for index, item in enumerate(items))
                db.executemany("INSERT INTO items VALUES (?, ?, ?, ?)", rows)

        await self._transact(write)

    async def progress(self, batch_id: str) -> Progress | None:
        query = "SELECT record, ok, error, cancelled FROM batches WHERE id = ? AND expires_at > ?"
        for record, ok, error, cancelled in await self._select(query, batch_id, time.time()):
            return Progress(decode(record, type=Batch), ok, error, bool(cancelled))
        return None

    async def items(self, batch_id: str, indices: range) -> list[Item]:
        query = "SELECT record FROM items WHERE batch = ? AND position >= ? AND position < ? ORDER BY position"
        rows = await self._select(query, batch_id, indices.start, indices.stop)
        return [decode(record, type=Item) for (record,) in rows]

    async def source(self, batch_id: str, index: int) -> bytes | None:
        rows = await self._select("SELECT body FROM sources WHERE batch = ? AND position = ?", batch_id, index)
        return rows[0][0] if rows else None

    async def running(self) -> list[Batch]:
        query = "SELECT record FROM batches WHERE pending AND NOT cancelled AND expires_at > ? ORDER BY expires_at"
        return [decode(record, type=Batch) for (record,) in await self._select(query, time.time())]

    async def pending(self, batch_id: str, limit: int) -> list[int]:
        query = "SELECT position FROM items WHERE batch = ? AND pending ORDER BY position LIMIT ?"
        return [position for (position,) in await self._select(query, batch_id, limit)]

    async def finish(self, batch: Batch, index: int, item: Item, pins: Mapping[str, bytes]) -> None:
        def write(db: sqlite3.Connection) -> None:
            first_result = db.execute(
                """UPDATE items SET pending = 0, record = ? WHERE batch = ? AND position = ? AND pending
                AND NOT (SELECT cancelled FROM batches WHERE id = batch)""",
                (encode(item), batch.id, index),
            ).rowcount
            if not first_result:
                return
            db.executemany(
                """INSERT INTO pins VALUES (?, ?, ?)
                ON CONFLICT DO UPDATE SET expires_at = max(expires_at, excluded.expires_at), entry = excluded.entry""",
                ((name, batch.expires_at, entry) for name, entry in pins.items()),
            )
            ((left,),) = db.execute(
                """UPDATE batches SET pending = pending - 1, ok = ok + ?, error = error + ? WHERE id = ?
                RETURNING pending""",
                (item.status == "ok", item.status == "error", batch.id),
            ).fetchall()
            if not left:
                db.execute("DELETE FROM sources WHERE batch = ?", (batch.id,))

        await self._transact(write)

    async def cancel(self, batch_id: str) -> None:
        def write(db: sqlite3.Connection) -> None:
            db.execute("UPDATE batches SET cancelled = 1 WHERE id = ? AND pending", (batch_id,))
            db.execute("DELETE FROM sources WHERE batch = ?", (batch_id,))

        await self._transact(write)

    async def pinned(self, name: str) -> bytes | None:
        rows = await self._select("SELECT entry FROM pins WHERE name = ? AND expires_at > ?", name, time.time())
        return rows[0][0] if rows else None

    async def stored_bytes(self) -> int:
        await self._transact(_purge)
        ((size,),) = await self._select("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        return int(size)

    async def _select(self, query: str, *parameters: object) -> list[Any]:
        return await self._transact(lambda db: db.execute(query, parameters).fetchall())

    async def _transact(self, work: Callable[[sqlite3.Connection], T]) -> T:
        return await asyncio.to_thread(self.file.transact, work)


def _purge(db: sqlite3.Connection) -> None:
    db.execute("DELETE FROM batches WHERE expires_at <= ?", (time.time(),))
    db.execute("DELETE FROM pins WHERE expires_at <= ?", (time.time(),))
