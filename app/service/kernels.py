"""Verify, compile and run one kernel, and fetch what was compiled. Bodies are never parsed here."""

import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeVar, get_args
from uuid import uuid4

import msgspec
import structlog
from blake3 import blake3
from msgspec.msgpack import decode, encode

from app.jobs.messages import Built, Done, Job, Kind, NeedsGpu, Outcome
from app.problems import Problem, ProblemError, malformed_key, no_such_key, refuse
from app.sizes import MAX_OUTPUT_BYTES, MB
from app.store.batches import BatchStore
from app.store.cache import Cache
from app.store.records import (
    KEY_CHARS,
    TEXTS,
    Artifact,
    Receipt,
    StoreError,
    answer_name,
    artifact_name,
    digest,
    may_be_key,
    output_name,
    receipt_name,
    unseal,
)
from cubekiln.core.diagnostics import Diagnostic, Place
from cubekiln.wire.compiles import CacheResult, Output

T = TypeVar("T")
_OUTPUTS = get_args(Output)
_BODY_HASH = re.compile(r"[0-9a-fA-F]{64}")


@dataclass(frozen=True, slots=True)
class Compilation:
    artifact: Artifact
    cache: CacheResult
    warnings: list[Diagnostic]
    outputs: dict[Output, bytes]
    """Those that the request asked for."""
    places: list[Place] | None = None

    def to_json(self) -> bytes:
        """A `CompileAnswer`. The model itself is not used, because `ir` may be nested deeper than pydantic goes."""
        if sum(map(len, self.outputs.values())) > MAX_OUTPUT_BYTES:
            message = f"These outputs take more than {MAX_OUTPUT_BYTES // MB} MB. Ask for fewer, and follow `links`."
            raise refuse(413, "answer-too-large", message, "/outputs")
        answer: dict[str, object] = {
            "key": self.artifact.key,
            "cache": self.cache,
            "compiler": self.artifact.compiler,
            "links": {
                name: f"/v1/artifacts/{self.artifact.key}/{name}" for name in _OUTPUTS if self.artifact.can_have(name)
            },
            "manifest": self.artifact.manifest,
            "resources": self.artifact.resources,
            "diagnostics": self.warnings,
        }
        for name, data in self.outputs.items():
            answer[name] = msgspec.Raw(data) if name in ("ir", "map") else data if name == "cubin" else data.decode()
        if self.places is not None:
            answer["places"] = [_placed(place) for place in self.places]
        return msgspec.json.encode(answer)


def _placed(place: Place) -> dict[str, object]:
    """An `OpPlace`."""
    fields: dict[str, object] = {"pointer": f"/kernel{place.pointer}", "line": place.line}
    return fields | {"source": place.source} if place.source else fields


@dataclass(frozen=True, slots=True)
class Kernels:
    submit: Callable[[str, Job], Awaitable[Outcome]]
    """Takes an identity, which equal jobs have in common, and the job."""
    cache: Cache
    batches: BatchStore
    compiler: str
    allow_asm: bool

    async def verify(self, body: bytes) -> bytes:
        return _expect(Done, await self.submit(self._identify("verify", body), self._job("verify", body))).answer

    async def compile(self, body: bytes) -> Compilation:
        return await self._compile(self._identify("compile", body), body)

    async def compile_whole(self, body: bytes) -> Compilation:
        """Its artifact has every output but SASS and the map, whatever the request asks for."""
        compiled = await self._compile(self._identify("compile", body), body, TEXTS)
        texts = {
            name: await self._output(compiled.artifact, name) for name in TEXTS if compiled.artifact.can_have(name)
        }
        whole = msgspec.structs.replace(compiled.artifact, outputs=compiled.artifact.outputs | texts)
        return replace(compiled, artifact=whole)

    async def compile_to_json(self, body: bytes) -> bytes:
        identity = self._identify("compile", body)
        return self._answer(identity, await self._compile(identity, body))

    def repeated_answer(self, body: bytes) -> bytes | None:
        return self._kept_answer(self._identify("compile", body))

    async def answer_by_hash(self, body_hash: str) -> bytes:
        """Only a body that we hashed ourselves is ever stored under a hash, so no client can plant an answer."""
        if not _BODY_HASH.fullmatch(body_hash):
            raise refuse(404, "no-such-hash", "A hash is 64 hexadecimal digits: the BLAKE3 hash of a compile's body.")
        identity = self._identity("compile", bytes.fromhex(body_hash))
        if kept := self._kept_answer(identity):
            return kept
        if built := await self._recall(identity):
            return self._answer(identity, await self._compilation(built))
        raise refuse(404, "no-such-hash", "No compile with this hash is in the cache. Send its body to /v1/compile.")

    def _answer(self, identity: str, compiled: Compilation) -> bytes:
        """A hit's answer is kept whole, after its key."""
        answer = compiled.to_json()
        if compiled.cache == "hit" and compiled.artifact.compiler == self.compiler:
            self.cache.remember(answer_name(identity), compiled.artifact.key.encode() + answer)
        return answer

    def _kept_answer(self, identity: str) -> bytes | None:
        """It serves only while its artifact is in memory too, or its key could name nothing."""
        kept = self.cache.recall(answer_name(identity))
        return kept[KEY_CHARS:] if kept and self.cache.recall(artifact_name(kept[:KEY_CHARS].decode())) else None

    async def _compile(self, identity: str, body: bytes, besides: tuple[Output, ...] = ()) -> Compilation:
        if built := await self._recall(identity):
            return await self._compilation(built)
        built = _expect(Built, await self.submit(identity, self._job("compile", body, outputs=besides)))
        compiled = await self._compilation(built)
        # A child that started after an upgrade in place is another compiler, and must not answer for this one later.
        if compiled.artifact.compiler == self.compiler:
            self.cache.put_soon(receipt_name(identity), encode(built.receipt))
        return compiled

    async def _compilation(self, built: Built) -> Compilation:
        artifact = decode(built.artifact, type=Artifact)
        outputs = {name: await self._output(artifact, name) for name in built.receipt.outputs}
        return Compilation(artifact, built.cache, built.receipt.warnings, outputs, built.receipt.places)

    async def run(self, body: bytes, gpus: Iterable[str], client: str = "") -> bytes:
        """Only a child can read which device the body asks for, so a GPU run takes a second job."""
        outcome = await self.submit(uuid4().hex, self._job("run", body, gpus=tuple(gpus)))
        if isinstance(outcome, NeedsGpu):
            owner = digest("client", client.encode())
            job = self._job("run", body, gpu=outcome.gpu, client=owner, compiled=outcome.compiled)
            outcome = await self.submit(uuid4().hex, job)
        return _expect(Done, outcome).answer

    async def artifact(self, key: str) -> Artifact:
        if not may_be_key(key):
            raise malformed_key(key)
        stored = await self._stored(artifact_name(key))
        if stored is None:
            raise no_such_key()
        return decode(stored, type=Artifact)

    async def output(self, key: str, name: Output) -> bytes:
        return await self._output(await self.artifact(key), name)

    async def _output(self, artifact: Artifact, name: Output) -> bytes:
        if name in artifact.outputs:
            return artifact.outputs[name]
        if not artifact.can_have(name):
            raise refuse(404, "no-such-output", f"A `{artifact.manifest.abi}` kernel has no `{name}`.")
        entry = output_name(artifact.key, name)
        if (made := await self._stored(entry)) is None:
            made = _expect(Done, await self.submit(entry, await self._job_for(artifact, name))).answer
            await self.cache.put(entry, made)
        return made

    async def _job_for(self, artifact: Artifact, name: Output) -> Job:
        if name == "sass":
            return self._job("disassemble", artifact.outputs["cubin"])
        if name == "map":
            with_sass = artifact.outputs | {"sass": await self._output(artifact, "sass")}
            artifact = msgspec.structs.replace(artifact, outputs=with_sass)
        return self._job("render", encode(artifact), outputs=(name,))

    async def _recall(self, identity: str) -> Built | None:
        if stored := await self.cache.get(receipt_name(identity)):
            receipt = decode(stored, type=Receipt)
            if artifact := await self.cache.get(artifact_name(receipt.key)):
                return Built(receipt, artifact, "hit")
        return None

    async def _stored(self, name: str) -> bytes | None:
        """From the cache, or from a batch that still holds what the cache has dropped."""
        if value := await self.cache.get(name):
            return value
        try:
            pinned = await self.batches.pinned(name)
        except StoreError:
            return None
        return pinned and await unseal(name, pinned)

    def _identify(self, kind: Kind, body: bytes) -> str:
        return self._identity(kind, blake3(body).digest())

    def _identity(self, kind: Kind, body_hash: bytes) -> str:
        return digest(f"{self.compiler} {kind} {self.allow_asm}", body_hash)

    def _job(self, kind: Kind, body: bytes, **fields: Any) -> Job:
        request_id = structlog.contextvars.get_contextvars().get("request_id", "")
        return Job(kind, body, self.allow_asm, request_id=request_id, **fields)


def _expect(kind: type[T], outcome: Outcome) -> T:
    if isinstance(outcome, Problem):
        raise ProblemError(outcome)
    assert isinstance(outcome, kind)
    return outcome
