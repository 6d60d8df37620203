"""The back end that a command's flags ask for. Each is imported only when it is used."""

from contextlib import AbstractAsyncContextManager
from typing import Any

from app.cli.backend import Backend
from app.cli.flags import from_flags
from app.settings import ServeSettings
from cubekiln._run_fields import OnProgress


def open_backend(
    flags: dict[str, Any], jobs: int, wants_gpu: bool = False, on_progress: OnProgress | None = None
) -> AbstractAsyncContextManager[Backend]:
    """`on_progress` is for one run at a time. A server tells none."""
    if flags["server"]:
        from app.cli import remote

        return remote.connect(flags["server"], flags["token"], flags["retry_seconds"])
    from app.cli import in_process

    settings = from_flags(ServeSettings, flags | {"token": None})
    return in_process.start(
        settings.model_copy(update={"workers": max(1, min(settings.workers, jobs))}), wants_gpu, on_progress
    )
