"""Object code on disk. It is run as it stands, so only what no other user could have written is read."""

import hashlib
import os
import stat
from contextlib import suppress
from pathlib import Path

_OTHERS_WRITE = stat.S_IWGRP | stat.S_IWOTH
_DIGEST_BYTES = 32
_MOST_FILES = 20_000
"""A routine takes a few kilobytes. Past this many, the cache starts again."""


class ObjectCache:
    """Any fault makes it a miss. A name must say all that its code depends on."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = _open_private(folder) if folder else None
        """A descriptor, so that nobody can swap the folder once it is checked."""
        if self._folder is not None:
            with suppress(OSError):
                names = os.listdir(self._folder)  # noqa: PTH208
                for name in names if len(names) > _MOST_FILES else ():
                    os.unlink(name, dir_fd=self._folder)

    def __del__(self) -> None:
        if self._folder is not None:
            os.close(self._folder)

    def get(self, name: str) -> bytes | None:
        if self._folder is None:
            return None
        try:
            with os.fdopen(
                os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self._folder), "rb"
            ) as file:
                status = os.fstat(file.fileno())
                if not stat.S_ISREG(status.st_mode) or not _is_only_ours(status):
                    return None
                digest, code = file.read(_DIGEST_BYTES), file.read()
        except OSError:
            return None
        return code if digest == _digest(name, code) else None

    def put(self, name: str, code: bytes) -> None:
        if self._folder is None:
            return
        partial = f"{name}.{os.urandom(8).hex()}"
        with suppress(OSError):
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with os.fdopen(os.open(partial, flags, 0o600, dir_fd=self._folder), "wb") as file:
                file.write(_digest(name, code) + code)
            os.replace(partial, name, src_dir_fd=self._folder, dst_dir_fd=self._folder)


def _digest(name: str, code: bytes) -> bytes:
    """It tells a torn or renamed file."""
    return hashlib.sha256(name.encode() + b"\0" + code).digest()


def _is_only_ours(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & _OTHERS_WRITE


def _open_private(folder: Path) -> int | None:
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError:
        return None
    if _is_only_ours(os.fstat(descriptor)):
        return descriptor
    os.close(descriptor)
    return None
