"""What a child process and its parent say to each other. It is MessagePack, so a child can send only data."""

import struct
from typing import Literal, TypeVar

import msgspec

from app.problems import Problem
from app.store.records import Receipt
from cubekiln.wire.compiles import CacheResult, Output
from cubekiln.wire.runs import Device

Kind = Literal["verify", "compile", "run", "render", "disassemble"]


class Message(msgspec.Struct, frozen=True, tag=True):
    pass


M = TypeVar("M", bound=Message | Problem)


class Limits(Message, frozen=True):
    """A worker's own settings, which its children get when they start."""

    allow_asm: bool
    compile_seconds: float
    run_seconds: float
    run_steps: int
    memory_bytes: int
    buffer_bytes: int
    native_engine: Literal["auto", "always", "never"] = "auto"
    native_cache: str | None = None
    """The folder for the simulator's machine code."""


class Job(Message, frozen=True):
    kind: Kind
    body: bytes
    """The request as it came, the artifact to render, or the cubin to disassemble."""
    allow_asm: bool = True
    gpus: tuple[str, ...] = ()
    """The architectures that a run can be sent on to."""
    gpu: str | None = None
    """The architecture that it has been sent on to."""
    request_id: str = ""
    outputs: tuple[Output, ...] = ()
    """The text to render, or those that a compile is to make besides its request's."""
    client: str = ""
    """A digest of the request's token. Only runs of one client share a CUDA context."""
    compiled: bool = False
    """Whether the choice of its GPU has already made machine code for this request."""
    has_crashed_running: bool = False
    """The simulator then does without its native engine, so that a fault there costs only one child."""


class Lookup(Message, frozen=True):
    """Asks for a cache entry. The parent answers with `Found`."""

    name: str


class Found(Message, frozen=True):
    value: bytes | None


class Remember(Message, frozen=True):
    """A cache entry that is cheap to lose."""

    name: str
    value: bytes


class Compiled(Message, frozen=True):
    """A run's new artifact, for the parent to store. A compile's comes in its `Built`."""

    key: str
    artifact: bytes


class IfItCrashes(Message, frozen=True):
    """The answer to give if the child keeps crashing from here on. None says that it would be our own bug again."""

    problem: Problem | None


class Running(Message, frozen=True):
    """The kernel is compiled and its run begins. From here on, a limit makes it inconclusive."""

    device: Device
    target: str
    key: str
    cache: CacheResult


class Progress(Message, frozen=True):
    """Twice a second in a long run on the simulator."""

    cubes_finished: int
    cubes: int


class Done(Message, frozen=True):
    answer: bytes = b""


class Built(Message, frozen=True):
    receipt: Receipt
    artifact: bytes
    cache: CacheResult


class NeedsGpu(Message, frozen=True):
    gpu: str
    compiled: bool = False


Outcome = Done | Built | NeedsGpu | Problem
FromChild = Lookup | Remember | Compiled | IfItCrashes | Running | Progress | Outcome

HEADER = struct.Struct(">QQ")
"""The lengths of a message's MessagePack and of its bulk, which follow it on the pipe."""
_INLINE_BYTES = 1 << 16


def frame(message: Message | Problem) -> list[bytes]:
    """What to write. A large body or answer goes beside its message as the bulk, so that neither end copies it."""
    field = _bulk_field(message)
    if field and len(bulk := getattr(message, field)) > _INLINE_BYTES:
        payload = msgspec.msgpack.encode(with_bulk(message, b""))
        return [HEADER.pack(len(payload), len(bulk)) + payload, bulk]
    payload = msgspec.msgpack.encode(message)
    return [HEADER.pack(len(payload), 0) + payload]


def with_bulk(message: M, bulk: bytes) -> M:
    field = _bulk_field(message)
    return msgspec.structs.replace(message, **{field: bulk}) if field else message


def _bulk_field(message: Message | Problem) -> str | None:
    return "body" if isinstance(message, Job) else "answer" if isinstance(message, Done) else None


def for_a_joiner(outcome: Outcome) -> Outcome:
    """The outcome for a request that shared another's job, and so made no machine code."""
    return msgspec.structs.replace(outcome, cache="hit") if isinstance(outcome, Built) else outcome
