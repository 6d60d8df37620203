"""`compile`, `run` and `profile`, wherever the service is."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from cubekiln.client import documents
from cubekiln.client.built import Built
from cubekiln.client.connection import Connection, OnProgress, Session, Subject
from cubekiln.client.documents import Document
from cubekiln.client.run_fields import DeviceChoice, Schedules, profile_fields, run_fields

if TYPE_CHECKING:
    from cubekiln.client.result import Profile, Result
    from cubekiln.launch.bindings import Buffers


class Service:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def close(self) -> None:
        """Calls in other threads raise `ServiceError`. A later one starts afresh, so a `Built` can make its `sass`."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def compile(
        self,
        kernel: Document | Built,
        target: str | None = None,
        *,
        options: Mapping[str, Any] | None = None,
        entry: str | None = None,
    ) -> Built:
        """`kernel` is a dict, JSON text, a file's path or a `Built`. Raises `KernelError` if it is refused.

        The default `target` is `sm_90`. A `Built` brings its own target and options as the defaults. `entry` chooses
        among the kernels of a `.cu` or `.ptx` file.
        """
        return Built(_subject(kernel, target, options, entry), self._connection)

    def run(
        self,
        kernel: Document | Built,
        buffers: "Buffers" = (),
        scalars: Mapping[str, Any] | None = None,
        cube_count: int | Sequence[int] | None = None,
        *,
        args: Sequence[Any] | None = None,
        cube_dim: int | Sequence[int] | None = None,
        shared_bytes: int | None = None,
        cluster_dim: int | Sequence[int] | None = None,
        cooperative: bool | None = None,
        entry: str | None = None,
        launch: Document | None = None,
        device: DeviceChoice = "auto",
        target: str | None = None,
        options: Mapping[str, Any] | None = None,
        uninitialised: Iterable[str | int] = (),
        validate: bool = False,
        schedules: Schedules | None = None,
        seed: int | None = None,
        quick_sums: bool = False,
        progress: OnProgress | None = None,
    ) -> "Result":
        """Runs a kernel on copies of `buffers`. Raises `KernelError` if it or the launch is refused.

        For a kernel that finds its place by `AbsolutePos` alone, the default `cube_count` has a unit for each item of
        the longest buffer. With `launch`, a dict or a launch file's path, the other arguments replace what it says.
        A `ptx` or `cuda` kernel takes `args` and the five after it, in place of `buffers` and `scalars`. The last six
        are for the simulator.
        """
        from cubekiln.client import result, running

        names = [uninitialised] if isinstance(uninitialised, str) else list(uninitialised)
        fields = run_fields(device, validate, schedules, seed, quick_sums, wants_checks=bool(names))
        foreign = running.ForeignLaunch(args, cube_dim, shared_bytes, cluster_dim, cooperative)
        session = Session(self._connection, fields["device"] != "simulator", progress)
        subject = _subject(kernel, target, options, entry)
        return running.run(
            result.Result, session, subject, fields, launch, buffers, scalars, cube_count, foreign, names
        )

    def profile(
        self,
        kernel: Document | Built,
        buffers: "Buffers" = (),
        scalars: Mapping[str, Any] | None = None,
        cube_count: int | Sequence[int] | None = None,
        *,
        args: Sequence[Any] | None = None,
        cube_dim: int | Sequence[int] | None = None,
        shared_bytes: int | None = None,
        cluster_dim: int | Sequence[int] | None = None,
        cooperative: bool | None = None,
        entry: str | None = None,
        launch: Document | None = None,
        target: str | None = None,
        options: Mapping[str, Any] | None = None,
        sample: int | None = None,
        progress: OnProgress | None = None,
    ) -> "Profile":
        """As `run`, on the simulator and with counters. A `sample` runs only that many cubes, and gives no buffers."""
        from cubekiln.client import result, running

        foreign = running.ForeignLaunch(args, cube_dim, shared_bytes, cluster_dim, cooperative)
        session = Session(self._connection, progress=progress)
        subject, fields = _subject(kernel, target, options, entry), profile_fields(sample)
        return running.run(result.Profile, session, subject, fields, launch, buffers, scalars, cube_count, foreign)


def _subject(
    kernel: Document | Built, target: str | None, options: Mapping[str, Any] | None, entry: str | None
) -> Subject:
    if isinstance(kernel, Built):
        own = kernel._subject
        if entry is not None:
            own = replace(own, kernel=documents.frozen_kernel(own.kernel, entry))
        return replace(own, target=target or own.target, options={**own.options, **(options or {})})
    return Subject(documents.frozen_kernel(kernel, entry), documents.path_of(kernel), target, dict(options or {}))
