"""The service on this machine."""

import os
from typing import Literal, TypedDict, Unpack

from cubekiln.client.hosts import DEFAULT_HOSTS, Hosts
from cubekiln.client.service import Service


class Settings(TypedDict, total=False):
    """As the command's flags. One that is left out, or None, comes from its environment variable."""

    cache_dir: str | os.PathLike[str] | None
    compile_seconds: float | None
    run_seconds: float | None
    run_steps: int | None
    run_buffers_mb: int | None
    native_engine: Literal["auto", "always", "never"] | None
    job_memory_mb: int | None
    gpu: Literal["auto", "required", "off"] | None


class Local(Service):
    """The service on this machine, with settings of its own. Closing it, or dropping it, ends its processes."""

    def __init__(self, **settings: Unpack[Settings]) -> None:
        unknown = settings.keys() - Settings.__optional_keys__
        if unknown:
            raise TypeError(f"There is no setting `{min(unknown)}`. There are: {', '.join(Settings.__annotations__)}.")
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items() if value is not None]
        super().__init__(Hosts(flags))


DEFAULT_SERVICE = Service(DEFAULT_HOSTS)
compile = DEFAULT_SERVICE.compile
run = DEFAULT_SERVICE.run
profile = DEFAULT_SERVICE.profile
