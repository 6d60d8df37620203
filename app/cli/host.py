"""The process behind `cubekiln.compile` and `cubekiln.run`. It ends when its caller's connection does."""

import asyncio
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import click
import msgspec

from app.cli import in_process
from app.cli.flags import LOCAL_SETTINGS, flags_of, from_flags
from app.problems import ProblemError, our_bug, refuse
from app.settings import ServeSettings, Settings
from cubekiln._host import ANSWER, PROBLEM, PROGRESS


def main() -> None:
    descriptor, *flags = sys.argv[1:]
    caller = Connection(int(descriptor))
    try:
        _start.main(flags, obj=caller, standalone_mode=False)
    except click.ClickException as fault:
        with suppress(EOFError, ConnectionError):
            _refuse_all(caller, fault.format_message())


@click.command()
@click.option("--wants-gpu", type=bool)
@flags_of(Settings, *LOCAL_SETTINGS)
@click.pass_obj
def _start(caller: Connection, /, wants_gpu: bool, **flags: Any) -> None:
    settings = from_flags(ServeSettings, flags | {"workers": 1})
    with suppress(EOFError, ConnectionError):
        asyncio.run(_serve(caller, settings, wants_gpu))


def _refuse_all(caller: Connection, cause: str) -> None:
    """A notebook would not show our standard error."""
    problem = refuse(503, "setting", f"cubekiln's process cannot start with its settings. {cause}").problem
    while True:
        caller.recv_bytes()
        caller.recv_bytes()
        _reply(caller, PROBLEM, msgspec.json.encode(problem))


async def _serve(caller: Connection, settings: ServeSettings, wants_gpu: bool) -> None:
    def tell(*counts: int) -> None:
        _reply(caller, PROGRESS, msgspec.json.encode(counts))

    async with in_process.start(settings, wants_gpu, tell) as service:
        while True:
            route = caller.recv_bytes()
            job = asyncio.create_task(_answer(caller, service, route, caller.recv_bytes()))
            await _until_it_speaks(caller)  # With its next request, or by hanging up in the middle of this one.
            job.cancel()


async def _until_it_speaks(caller: Connection) -> None:
    loop = asyncio.get_running_loop()
    has_spoken = asyncio.Event()
    loop.add_reader(caller.fileno(), has_spoken.set)
    try:
        await has_spoken.wait()
    finally:
        loop.remove_reader(caller.fileno())


async def _answer(caller: Connection, service: in_process.InProcess, route: bytes, request: bytes) -> None:
    try:
        answering = service.run(request) if route == b"run" else service.server.kernels.compile_to_json(request)
        _reply(caller, ANSWER, await answering)
    except ProblemError as refusal:
        _reply(caller, PROBLEM, msgspec.json.encode(refusal.problem))
    except Exception as fault:  # Or the caller would wait for ever.
        problem = our_bug(f"{type(fault).__name__}: {fault}").problem
        _reply(caller, PROBLEM, msgspec.json.encode(problem))


def _reply(caller: Connection, kind: bytes, body: bytes) -> None:
    with suppress(ConnectionError):
        caller.send_bytes(kind)
        caller.send_bytes(body)
