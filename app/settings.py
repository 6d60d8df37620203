"""What an operator can set. Each field is a flag and a `CUBEKILN_*` environment variable."""

import re
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Literal

from loky import cpu_count
from platformdirs import user_cache_path
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

_HOST = re.compile(r"(?P<name>[\w.-]+|\[[0-9a-f:.]+\])(:\d+)?")
_ORIGIN = re.compile(rf"(?P<scheme>[a-z][a-z0-9+.-]*)://{_HOST.pattern}")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def host_name(host: str) -> str:
    """The name or address in a `Host` header, in one spelling and with no port."""
    if not (found := _HOST.fullmatch(host.lower())):
        raise ValueError("Give a whole name alone, such as kernels.example.com")
    return found["name"].strip("[]").removesuffix(".")


def is_loopback(name: str) -> bool:
    with suppress(ValueError):
        return ip_address(name).is_loopback
    return name.lower() == "localhost"


def _origin(text: str) -> str:
    """As a browser spells it."""
    if not (found := _ORIGIN.fullmatch(text.lower().removesuffix("/"))):
        raise ValueError("Give a scheme and a whole name with no path, such as https://tools.example.com")
    return found[0].removesuffix(_DEFAULT_PORTS.get(found["scheme"], ""))


def _token(text: str) -> str:
    if not text.strip():
        raise ValueError("A token must not be empty. If it comes from a variable, check that this is set")
    return text


class Settings(BaseModel):
    """What the API and the workers have in common."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, defer_build=True)

    workers: int = Field(default_factory=cpu_count, ge=0)
    """Child processes that compile and run. Default: one per core, within a container's CPU quota."""
    redis_url: str | None = Field(None, pattern=r"^(rediss?|unix)://")
    """The Redis that holds the cache, the queues and the batches."""
    cache_dir: Path = Field(default_factory=lambda: user_cache_path("cubekiln"))
    """Where the cache and the batches are kept without Redis. Default: the user's cache folder."""
    cache_mb: int = Field(2048, ge=0)
    """The size of the cache on disk or in Redis."""
    cache_days: float = Field(30, gt=0, le=3650)
    """How long an unused cache entry is kept."""
    memory_cache_mb: int = Field(128, ge=0)
    """The size of this process's own cache."""
    batch_store_mb: int = Field(4096, ge=1)
    """The room for batches and their artifacts."""
    compile_seconds: float = Field(300, gt=0)
    """The time that one kernel may take to compile."""
    run_seconds: float = Field(60, gt=0)
    """The time that one run may take. On the simulator it is CPU time."""
    run_steps: int = Field(5_000_000, ge=1)
    """The instructions that one simulated run may take. One that many units execute together counts once."""
    run_buffers_mb: int = Field(256, ge=1)
    """The size of one launch's buffers."""
    native_engine: Literal["auto", "always", "never"] = "auto"
    """When the simulator runs a launch as machine code. The answer is the same. `auto` does so where it saves time."""
    job_memory_mb: int = Field(4096, ge=256)
    """The memory that one child process may hold."""
    inline_asm: bool = True
    """Whether kernels may hold inline assembly, or be PTX or CUDA C++."""
    gpu: Literal["auto", "required", "off"] = "auto"
    """Whether to take GPU runs. With `required`, a process that cannot use a GPU says why and exits."""
    lease_seconds: float = Field(10, ge=1)
    """How long after a worker dies its jobs go to another."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least severe messages to log."""

    @property
    def cache_seconds(self) -> float:
        return self.cache_days * 86_400


class WorkerSettings(Settings):
    metrics_port: int | None = Field(None, ge=1, le=65535)
    """Serve Prometheus metrics on this port."""
    metrics_host: str = "127.0.0.1"
    """The address to serve them on."""


class ServeSettings(Settings):
    host: str = "127.0.0.1"
    """The address to listen on."""
    port: int = Field(8000, ge=0, le=65535)
    """The port to listen on. 0 takes a free one, which the log gives."""
    token: tuple[Annotated[str, AfterValidator(_token)], ...] = Field((), repr=False)
    """A bearer token that clients must send. Repeat the flag, or separate them with spaces in the variable."""
    allow_anonymous: bool = False
    """Listen beyond loopback with no token, so that anyone who can connect can run code."""
    allow_host: tuple[Annotated[str, AfterValidator(host_name)], ...] = ()
    """A name by which clients may reach a server that has no token. Repeatable."""
    allow_origin: tuple[Annotated[str, AfterValidator(_origin)], ...] = ()
    """Another site whose pages may use the server, such as https://tools.example.com. Repeatable."""
    stall_seconds: float = Field(20, ge=0.1, le=3600)
    """How long a client may pause while it sends a request or reads an answer."""
    max_body_mb: int = Field(64, ge=1)
    """The size of the largest request."""
    max_queue: int = Field(256, ge=1)
    """The jobs that may be waiting or running before a request gets a 429."""
    max_queue_mb: int = Field(1024, ge=1)
    """The same bound, on the size of their requests."""
    batch_hours: float = Field(24, gt=0, le=87_600)
    """How long a batch and its artifacts are kept."""
