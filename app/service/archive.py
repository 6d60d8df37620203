"""A batch's results as one ZIP file, streamed an artifact at a time."""

import asyncio
import io
import zipfile
from collections import Counter
from collections.abc import AsyncIterator
from types import MappingProxyType
from typing import Any

import msgspec

from app.models.answers import BatchPage
from app.store.batches import BatchStore
from app.store.records import DEAR, Artifact, Output, StoreError, artifact_name, output_name, unseal

INDEX = "batch.json"
MANIFEST = "manifest.json"
BY_NAME = "by-name"
_MOST_NAME_CHARS = 200
FILE_NAMES: MappingProxyType[Output, str] = MappingProxyType(
    {
        "cuda": "kernel.cu",
        "ptx": "kernel.ptx",
        "cubin": "kernel.cubin",
        "sass": "kernel.sass",
        "ir": "kernel.ir.json",
        "listing": "listing.txt",
        "map": "map.json",
    }
)


def files_of(artifact: Artifact, sass: bytes | None = None) -> dict[str, bytes]:
    files = {FILE_NAMES[name]: data for name, data in artifact.outputs.items()}
    files[MANIFEST] = msgspec.json.format(msgspec.json.encode(artifact.manifest))
    return files | ({FILE_NAMES["sass"]: sass} if sass else {})


async def stream(page: BatchPage, store: BatchStore) -> AsyncIterator[bytes]:
    """`batch.json` lists the items, and each key has a folder. `by-name` has copies, since few unzippers make links."""

    async def pinned(name: str) -> bytes | None:
        entry = await store.pinned(name)
        return entry and await unseal(name, entry)

    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(INDEX, page.to_json())
        for key, named in _named_folders(page).items():
            if not (stored := await pinned(artifact_name(key))):
                raise StoreError(f"the artifact {key} has expired or is damaged")  # A cut archive is plainly broken.
            files = files_of(msgspec.msgpack.decode(stored, type=Artifact))
            for name in DEAR:
                if data := await pinned(output_name(key, name)):
                    files[FILE_NAMES[name]] = data
            await asyncio.to_thread(_add, archive, (key, named), files)
            yield pipe.take()
    yield pipe.take()


def _named_folders(page: BatchPage) -> dict[str, str]:
    """An entry's name is a C identifier. Where it and the target do not tell two keys apart, the key is added."""
    folders = {
        item.key: f"{BY_NAME}/{(item.entry or '')[:_MOST_NAME_CHARS]}/{item.target}" for item in page.items if item.key
    }
    uses = Counter(folder.lower() for folder in folders.values())  # Some file systems ignore case.
    return {key: folder if uses[folder.lower()] == 1 else f"{folder}-{key}" for key, folder in folders.items()}


def _add(archive: zipfile.ZipFile, folders: tuple[str, ...], files: dict[str, bytes]) -> None:
    for folder in folders:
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
