"""`wgmma`: the asynchronous products of four planes, with their fence, commit and wait."""

import re
from collections.abc import Callable
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from app.runtime.results import Finding
from app.simulator.instructions.decoded import TensorWork, WarpgroupWork
from app.simulator.instructions.decoding import Decoded, Decoder, stack, unstack
from app.simulator.instructions.products import take_product
from app.simulator.machine import descriptors
from app.simulator.machine.blocks import Gate, Reader, Step
from app.simulator.machine.faults import FaultError, who
from app.simulator.machine.group import Group
from app.simulator.machine.regions import Request, Use
from app.simulator.machine.threads import WARP
from app.simulator.machine.warpgroups import WARPGROUP, count_warpgroups, warpgroups_of
from app.simulator.numerics.arrays import Array, spread
from app.simulator.numerics.fragments import ELEMENT_BITS, Fragment, element_values, split_elements
from app.simulator.ptx.operands import Operand, Vector, describe
from app.simulator.ptx.syntax import UnsupportedError
from ir.dialects.wgmma import K_BYTES, M

_SHAPE = re.compile(r"m64n([1-9][0-9]{0,2})k(8|16|32|256)")
_PLANES = WARPGROUP // WARP
_ROWS_OF_A_PLANE = M // _PLANES


class _Switches(NamedTuple):
    """The operands after B's descriptor."""

    adds: Reader
    sign: int
    transposes_a: bool
    transposes_b: bool


def _whole_warpgroups(line: int) -> Gate:
    """Holds each thread until all the living threads of its warpgroup are here. They must be 128."""

    def admits(group: Group) -> Array | None:
        threads = group.batch.threads
        numbers = warpgroups_of(threads, group.lanes)
        first_lanes = np.flatnonzero(threads.lane == 0)
        living = np.bincount(warpgroups_of(threads, first_lanes), np.bitwise_count(threads.alive_in_warp))[numbers]
        if (living < WARPGROUP).any():
            access = threads.access("matrix op", group.lanes[np.argmin(living)], line)
            message = f"A wgmma op needs all {WARPGROUP} units of a warpgroup, but that of {who(access)} has "
            message += f"{int(living.min())}. Let {WARPGROUP} units reach it, from a multiple of {WARPGROUP} on."
            raise FaultError(Finding("divergent-barrier", message, (access,)))
        are_whole: Array = np.bincount(numbers, minlength=count_warpgroups(threads))[numbers] == WARPGROUP
        return are_whole

    return Gate(admits, line)


def _wgmma(ins: Decoder) -> Decoded:
    form = ins.choice("mma_async", "fence", "commit_group", "wait_group")
    ins.choice("sync")
    ins.choice("aligned")
    gate = _whole_warpgroups(ins.line)
    if form == "mma_async":
        return gate, *_product(ins)
    if form == "wait_group":
        keep = ins.constant(ins.expect(1)[0])
        ins.traits.warpgroup_work = WarpgroupWork("wait", keep=keep)
        return gate, lambda group: group.batch.warpgroups.wait(group.lanes, keep)
    ins.expect(0)
    if form == "commit_group":
        ins.traits.warpgroup_work = WarpgroupWork("commit")
        return gate, lambda group: group.batch.warpgroups.reads.commit(group.lanes)
    ins.traits.warpgroup_work = WarpgroupWork("fence")
    return gate, lambda _: None


def _take_form(ins: Decoder) -> tuple[int, int, list[str]]:
    """Gives n, k and the types of D, A and B."""
    if ins.flag("sp"):
        raise UnsupportedError("sparse matrices")
    _, n, k = map(int, re.findall(r"\d+", ins.choice(*filter(_SHAPE.fullmatch, ins.modifiers))))
    types = [ins.choice(*ELEMENT_BITS) for modifier in list(ins.modifiers) if modifier in ELEMENT_BITS]
    if len(types) != 3 or n % 8 or any(ELEMENT_BITS[element] * k != 8 * K_BYTES for element in types[1:]):
        raise UnsupportedError("this form")
    return n, k, types


def _take_switches(ins: Decoder, types: list[str], has_a_tile: bool) -> _Switches:
    signs = 0 if types[0] == "s32" else 2
    transposes = 1 + has_a_tile if types[1] in ("f16", "bf16") else 0
    adds, *rest = ins.expect(4 + signs + transposes)[3:]
    numbers = list(map(ins.constant, rest))
    sign = numbers[0] * numbers[1] if signs else 1
    *_, transposes_a, transposes_b = [0, 0, *numbers[signs:]]  # B's flag comes last, and either may be absent.
    return _Switches(ins.source(adds, "pred"), sign, bool(transposes_a), bool(transposes_b))


def _product(ins: Decoder) -> tuple[Step, Step]:
    """The second step only computes, so a check may repeat it."""
    n, k, types = _take_form(ins)
    has_a_tile = len(ins.operands) > 1 and not isinstance(ins.operands[1], Vector)
    switches = _take_switches(ins, types, has_a_tile)
    of_sums, of_a, of_b = ins.operands[:3]
    tiles = {"b": _tile(ins, of_b, n, types[2], switches.transposes_b, is_for_every_plane=True)}
    if has_a_tile:
        tiles["a"] = _tile(ins, of_a, M, types[1], switches.transposes_a, is_for_every_plane=False)
    sums = Fragment("c", _ROWS_OF_A_PLANE, n, types[0])
    a_fragment = Fragment("a", _ROWS_OF_A_PLANE, k, types[1])
    a_readers = [] if has_a_tile else ins.sources(of_a, "b32", a_fragment.registers)
    sum_readers = ins.sources(of_sums, "b32", sums.registers)
    sum_writers = ins.targets(of_sums, "b32", sums.registers)
    product = take_product(ins, "wgmma", types, k)
    ins.traits.tensor_work = TensorWork(types[1], _ROWS_OF_A_PLANE * n * k)
    ins.traits.warpgroup_work = WarpgroupWork("product", _registers(ins, of_sums), _registers(ins, of_a), shape=(n, k))
    ins.traits.uses_async_proxy = True

    def read_tiles(group: Group) -> None:
        group.batch.events.planes_synced(group.lanes)
        group.batch.warpgroups.tiles = {name: read(group) for name, read in tiles.items()}

    def multiply(group: Group) -> None:
        values = group.batch.warpgroups.tiles
        count = len(group.lanes)
        a = values["a"] if has_a_tile else a_fragment.values(spread(stack(a_readers, group), count))
        old_sums = spread(stack(sum_readers, group), count) * switches.adds(group)[:, None]
        c = sums.values(old_sums).reshape(-1, M, n)
        d = product(group, switches.sign * a.reshape(-1, M, k), values["b"].swapaxes(1, 2), c)
        unstack(sum_writers, group, sums.to_registers(d.reshape(-1, _ROWS_OF_A_PLANE, n)))

    return read_tiles, multiply


def _registers(ins: Decoder, operand: Operand) -> dict[int, str]:
    names = operand.items if isinstance(operand, Vector) else ()
    return {number: describe(name) for name in names if (number := ins.register(name)) is not None}


def _tile(
    ins: Decoder, operand: Operand, rows: int, element: str, is_transposed: bool, is_for_every_plane: bool
) -> Callable[[Group], Array]:
    """Its reader gives f64 by warpgroup, row and k. Each plane reads all of B, and its own rows of A."""
    read_descriptor = ins.source(operand, "s64")
    if ins.register(operand) is not None:
        ins.traits.addresses.append(ins.traits.reads[-1])
    request = Request("shared", descriptors.PIECE_BYTES, ins.line, Use.PENDING_READ, "wgmma")
    copies = _PLANES if is_for_every_plane else 1

    def read(group: Group) -> Array:
        batch = group.batch
        given = _one_for_each_warpgroup(group, read_descriptor(group), request.line)
        origins = batch.warpgroups.origins(descriptors.starts_of(given))
        addresses = np.tile(origins[:, None] + descriptors.piece_offsets(given, rows, is_transposed), copies).ravel()
        lanes = group.lanes[np.arange(len(addresses)) * len(group.lanes) // len(addresses)]
        pieces, transfers = batch.copies.read(request, batch.memory.own_shared(addresses, lanes), lanes)
        batch.warpgroups.reads.add(transfers)
        one_copy = np.ascontiguousarray(pieces.reshape(len(given), copies, -1)[:, 0])
        codes = split_elements(descriptors.to_rows(one_copy, is_transposed), ELEMENT_BITS[element])
        return element_values(codes, element).reshape(len(given), rows, -1)

    return read


def _one_for_each_warpgroup(group: Group, values: Array, line: int) -> Array:
    by_warpgroup = spread(values, len(group.lanes)).reshape(-1, WARPGROUP)
    differs = by_warpgroup != by_warpgroup[:, :1]
    if differs.any():
        access = group.batch.threads.access("matrix op", group.lanes[np.argmax(differs)], line)
        message = (
            f"A wgmma has another descriptor in {who(access)} than in the first of its warpgroup. Give all the same."
        )
        raise FaultError(Finding("divergent-barrier", message, (access,)))
    return by_warpgroup[:, 0]


DECODERS = MappingProxyType({"wgmma": _wgmma})
