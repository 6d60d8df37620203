"""`compile` and `run`, wherever the service is."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeVar

import msgspec
import numpy as np

from cubekiln import _documents
from cubekiln._built import Built
from cubekiln._documents import Document
from cubekiln._errors import ServiceError
from cubekiln._launch.bindings import Buffers, by_position, fitting
from cubekiln._launch.editing import Launch
from cubekiln._launch.elements import DTYPES, Array, MisfitError
from cubekiln._records import CompileAnswer, Manifest, RunAnswer
from cubekiln._result import Result
from cubekiln._tensor_map import TensorMap

T = TypeVar("T")
Route = Literal["compile", "run"]
Request = dict[str, object]


@dataclass(frozen=True, slots=True)
class Call:
    route: Route
    body: bytes
    may_use_gpu: bool
    """It is a step of a run that a GPU may take."""


class Service(ABC):
    @abstractmethod
    def _post(self, call: Call) -> bytes:
        """Raises `KernelError` or `ServiceError`."""

    @abstractmethod
    def close(self) -> None:
        """A later call starts afresh, so a `Built` can still make its `sass`."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def compile(self, kernel: Document, target: str = "sm_90", *, options: Mapping[str, Any] | None = None) -> Built:
        """`kernel` is a dict or a file's path. Raises `KernelError` if it is refused."""
        request = _request(kernel, target, options)
        return Built(lambda *outputs: self._ask("compile", request | {"outputs": outputs}, CompileAnswer))

    def run(
        self,
        kernel: Document,
        buffers: Buffers = (),
        scalars: Mapping[str, Any] | None = None,
        cube_count: int | Sequence[int] | None = None,
        *,
        launch: Document | None = None,
        device: Literal["auto", "gpu", "simulator"] = "auto",
        target: str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> Result:
        """Runs a kernel on copies of `buffers`. Raises `KernelError` if it or the launch is refused.

        The default `cube_count` has a unit for each item of the longest buffer. With `launch`, a dict or a launch
        file's path, the other arguments replace what it says.
        """
        request = _request(kernel, target, options)
        may_use_gpu = device != "simulator"
        manifest = self._manifest(request, may_use_gpu)
        edited = _edited(manifest, launch, buffers, scalars, cube_count)
        typed = _typed_inputs(manifest, buffers, edited)
        request |= {"launch": edited.document, "device": device}
        answer = self._ask("run", request, RunAnswer, may_use_gpu)
        results = edited.results(answer.buffers)
        for position, array in typed.items() if results else ():
            is_written = manifest.bindings[position].written
            results[position] = results[position].astype(array.dtype, copy=False) if is_written else array.copy()
        verdict = msgspec.structs.replace(answer, buffers=[])
        return Result(verdict, [binding.name for binding in manifest.bindings], results, _documents.path_of(kernel))

    def _manifest(self, request: Request, may_use_gpu: bool = False) -> Manifest:
        return self._ask("compile", request | {"outputs": []}, CompileAnswer, may_use_gpu).manifest

    def _ask(self, route: Route, request: Request, answer_type: type[T], may_use_gpu: bool = False) -> T:
        answer = self._post(Call(route, _documents.encode(request), may_use_gpu))
        try:
            return msgspec.json.decode(answer, type=answer_type)
        except msgspec.DecodeError as fault:
            raise ServiceError(f"The server does not answer as cubekiln does. {fault}.") from None


def _request(kernel: Document, target: str | None, options: Mapping[str, Any] | None) -> Request:
    request: Request = {"kernel": _documents.frozen(kernel, "/kernel"), "options": dict(options or {})}
    return request if target is None else request | {"target": target}


def _edited(
    manifest: Manifest,
    launch: Document | None,
    buffers: Buffers,
    scalars: Mapping[str, Any] | None,
    cube_count: int | Sequence[int] | None,
) -> Launch:
    file = None if launch is None else _documents.read(launch, "/launch")
    edited = Launch(manifest, file, buffers, scalars, cube_count)
    for note in edited.notes:
        warnings.warn(note, stacklevel=3)
    return edited


def _typed_inputs(manifest: Manifest, buffers: Buffers, launch: Launch) -> dict[int, Array]:
    """The inputs that have a type of their own, as a list has not. It must hold whatever the kernel may write."""
    typed = {}
    for position, given in by_position(manifest, buffers).items():
        if hasattr(given.array if isinstance(given, TensorMap) else given, "dtype"):
            array = typed[position] = launch.arrays[position]
            element = launch.element(position)
            with fitting(manifest, position) as binding:
                if binding.written and not np.can_cast(DTYPES[element], array.dtype):
                    remedy = f"Give an array of {DTYPES[element]}."
                    raise MisfitError(f"is written as {element}, which an array of {array.dtype} cannot hold. {remedy}")
    return typed
