"""A batch's results as one ZIP file, streamed an artifact at a time."""

import asyncio
import io
import zipfile
from collections.abc import AsyncIterator
from types import MappingProxyType
from typing import Any

import msgspec

from app.models.answers import BatchPage
from app.store.batches import BatchStore
from app.store.records import Artifact, Output, StoreError, artifact_name, output_name, unseal

INDEX = "batch.json"
MANIFEST = "manifest.json"
FILE_NAMES: MappingProxyType[Output, str] = MappingProxyType(
    {
        "cuda": "kernel.cu",
        "ptx": "kernel.ptx",
        "cubin": "kernel.cubin",
        "sass": "kernel.sass",
        "ir": "kernel.ir.json",
        "listing": "listing.txt",
    }
)


def files_of(artifact: Artifact, sass: bytes | None = None) -> dict[str, bytes]:
    files = {FILE_NAMES[name]: data for name, data in artifact.outputs.items()}
    files[MANIFEST] = msgspec.json.format(msgspec.json.encode(artifact.manifest))
    return files | ({FILE_NAMES["sass"]: sass} if sass else {})


async def stream(page: BatchPage, store: BatchStore) -> AsyncIterator[bytes]:
    """`batch.json` lists the items, and each key has a folder."""

    async def pinned(name: str) -> bytes | None:
        entry = await store.pinned(name)
        return entry and await unseal(name, entry)

    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(INDEX, page.to_json())
        for key in dict.fromkeys(item.key for item in page.items if item.key):
            if not (stored := await pinned(artifact_name(key))):
                raise StoreError(f"the artifact {key} has expired or is damaged")  # A cut archive is plainly broken.
            files = files_of(msgspec.msgpack.decode(stored, type=Artifact), await pinned(output_name(key, "sass")))
            await asyncio.to_thread(_add, archive, key, files)
            yield pipe.take()
    yield pipe.take()


def _add(archive: zipfile.ZipFile, folder: str, files: dict[str, bytes]) -> None:
    for name, data in files.items():
        archive.writestr(f"{folder}/{name}", data)


class _Pipe(io.RawIOBase):
    """It cannot seek, so `zipfile` writes each byte once and in order."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def write(self, data: Any) -> int:
        self._chunks.append(bytes(data))
        return len(self._chunks[-1])

    def take(self) -> bytes:
        chunks, self._chunks = self._chunks, []
        return b"".join(chunks)
