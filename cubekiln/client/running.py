"""One run on a caller's arrays. It is apart from `service`, so that a program that only compiles needs no NumPy."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from cubekiln.client import binary_runs, documents
from cubekiln.client.connection import Session, Subject
from cubekiln.client.documents import Document
from cubekiln.client.result import Result
from cubekiln.core.manifest import Manifest
from cubekiln.launch.arrays import Array, MisfitError, dtype_of
from cubekiln.launch.bindings import Buffers, by_position, fitting
from cubekiln.launch.editing import EditedLaunch
from cubekiln.launch.host_args import ArgsLaunch
from cubekiln.launch.mapped_array import array_in
from cubekiln.launch.python_args import ForeignLaunch as ForeignLaunch
from cubekiln.wire.runs import RunAnswer

R = TypeVar("R", bound=Result)


def run(
    kind: type[R],
    session: Session,
    subject: Subject,
    fields: Mapping[str, object],
    file: Document | None,
    buffers: Buffers,
    scalars: Mapping[str, Any] | None,
    cube_count: int | Sequence[int] | None,
    foreign: ForeignLaunch,
    uninitialised: Sequence[str | int] = (),
) -> R:
    manifest = session.compile(subject).manifest
    stated = None if file is None else documents.read(file, "/launch")
    launch = launch_for(manifest, stated, buffers, scalars, cube_count, foreign)
    launch.mark_uninitialised(uninitialised)
    for note in launch.notes:
        warnings.warn(note, stacklevel=3)
    typed = _typed_inputs(manifest, buffers, launch) if isinstance(launch, EditedLaunch) else {}
    reply = binary_runs.ask(session, subject, launch.document, fields)
    answer = reply.read(RunAnswer)
    results = launch.results(answer.buffers, reply.contents(answer))
    for position, array in typed.items() if results else ():
        if manifest.bindings[position].written or results[position].dtype == array.dtype:
            results[position] = results[position].astype(array.dtype, copy=False)
        else:  # Its conversion may have rounded it.
            results[position] = array.copy()
    return kind(answer, buffer_names(manifest, answer), results, subject.file)


def launch_for(
    manifest: Manifest,
    file: Mapping[str, Any] | None,
    buffers: Buffers,
    scalars: Mapping[str, Any] | None,
    cube_count: int | Sequence[int] | None,
    foreign: ForeignLaunch,
) -> EditedLaunch | ArgsLaunch:
    foreign.check(manifest, buffers, scalars)
    if manifest.takes_args:
        return ArgsLaunch(manifest, file, foreign, cube_count)
    return EditedLaunch(manifest, file, buffers, scalars, cube_count)


def buffer_names(manifest: Manifest, answer: RunAnswer) -> list[str]:
    """Those of a `ptx` or `cuda` kernel's buffers depend on the launch."""
    if manifest.takes_args:
        return [each.name or "" for each in answer.buffers]
    return [each.name for each in manifest.bindings]


def _typed_inputs(manifest: Manifest, buffers: Buffers, launch: EditedLaunch) -> dict[int, Array]:
    """The inputs that have a type of their own, as a list has not. It must hold whatever the kernel may write."""
    typed = {}
    for position, given in by_position(manifest, buffers).items():
        if hasattr(array_in(given), "dtype"):
            array = typed[position] = launch.arrays[position]
            element = launch.element(position)
            with fitting(manifest, position) as binding:
                if binding.written and not np.can_cast(dtype_of(element), array.dtype):
                    remedy = f"Give an array of {dtype_of(element)}."
                    raise MisfitError(
                        f"is written as {element.name}, which an array of {array.dtype} cannot hold. {remedy}"
                    )
    return typed
