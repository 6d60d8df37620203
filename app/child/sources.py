"""The kernel of a run: the one in its request, or the one that its key stands for."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
from cachetools import LRUCache

from app.child.compiling import ArtifactMaker, assembler_warnings
from app.child.reading import read_kernel, refusals_under
from app.jobs.messages import Job
from app.models.requests import RunRequest
from app.problems import ProblemError, malformed_key, no_such_key, refuse
from app.store.records import Artifact, artifact_key, digest, may_be_key
from cubekiln.core import documents
from cubekiln.core.diagnostics import Diagnostic
from cubekiln.core.targets import Target
from cubekiln.wire.compiles import CacheResult
from ir.compiler import ForeignKernel, Kernel
from ir.options import Options


class _Outcome(NamedTuple):
    key: str
    warnings: list[Diagnostic]


_OUTCOMES: LRUCache[str, dict[tuple[Target, Options, bool], _Outcome]] = LRUCache(512)
"""What the kernels of earlier runs came to, by a digest of each, and then by what else decides that."""


class Sent:
    """A kernel that an earlier run has sent is not read again, but for a finding or for another build."""

    target: str | None = None
    options = Options()

    def __init__(self, builder: ArtifactMaker, job: Job, document: dict[str, Any]) -> None:
        self.builder = builder
        self.job = job
        self.warnings: list[Diagnostic] = []
        self._document = document
        with refusals_under("/kernel"), documents.reading_json():
            self._digest = digest("sent", json.dumps(document).encode())
        if self._digest not in _OUTCOMES:
            self.kernel = read_kernel(document)  # Its faults come before any other.

    @cached_property
    def kernel(self) -> Kernel | ForeignKernel:
        return read_kernel(self._document)

    def build(self, target: Target, options: Options) -> tuple[Artifact, CacheResult]:
        settings = target, options, self.builder.allows_asm(self.job)
        earlier = _OUTCOMES.get(self._digest, {}).get(settings)
        if earlier and (stored := self.builder.stored(earlier.key)):
            self.warnings = earlier.warnings
            return stored, "hit"
        warnings = self.builder.check(self.job, self.kernel, target)
        artifact, cache = self.builder.build(self.kernel, target, options)
        self.warnings = warnings + assembler_warnings(artifact, self.kernel)
        _OUTCOMES.setdefault(self._digest, {})[settings] = _Outcome(artifact.key, self.warnings)
        return artifact, cache

    def in_request(self, pointer: str) -> str:
        return "/kernel" + pointer


@dataclass
class Keyed:
    """Its stored IR is parsed only for a finding, or for a build that the cache does not have."""

    builder: ArtifactMaker
    job: Job
    artifact: Artifact
    warnings: list[Diagnostic] = field(default_factory=list)

    @property
    def target(self) -> str:
        return self.artifact.manifest.target

    @property
    def options(self) -> Options:
        return self.artifact.options

    @cached_property
    def kernel(self) -> Kernel | ForeignKernel:
        return read_kernel(documents.parse(self.artifact.canonical))

    def build(self, target: Target, options: Options) -> tuple[Artifact, CacheResult]:
        if self.builder.allows_asm(self.job):  # What is stored has passed every other check.
            key = artifact_key(self.builder.fingerprint, self.artifact.canonical, target, options)
            if stored := self.artifact if key == self.artifact.key else self.builder.stored(key):
                return stored, "hit"
        self.builder.check(self.job, self.kernel, target)
        return self.builder.build(self.kernel, target, options)

    def in_request(self, pointer: str) -> str:
        return "/key"


Source = Sent | Keyed


@contextmanager
def source_of(builder: ArtifactMaker, job: Job, request: RunRequest) -> Iterator[Source]:
    """In a request with a key, whatever the block says of the kernel points at the key."""
    if request.key is None:
        if request.kernel is None:
            raise refuse(422, "missing-field", "Add the field `kernel`, or the `key` of a compiled one.", "/kernel")
        yield Sent(builder, job, request.kernel)
        return
    if request.kernel is not None:
        raise refuse(422, "invalid-value", "Give `kernel` or `key`, not both.", "/key")
    key = request.key.strip()
    if not may_be_key(key):
        raise malformed_key(key, "/key")
    if not (artifact := builder.stored(key)):
        raise no_such_key("/key")
    try:
        yield Keyed(builder, job, artifact)
    except ProblemError as refusal:
        moved = [
            replace(diagnostic, pointer="/key") if diagnostic.pointer.startswith("/kernel") else diagnostic
            for diagnostic in refusal.problem.diagnostics
        ]
        raise ProblemError(msgspec.structs.replace(refusal.problem, diagnostics=moved)) from None
