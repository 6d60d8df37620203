"""The checker's shortcuts against the definition of a race, on random mixes of accesses and barriers."""

import itertools
import random
from collections import Counter
from functools import cache

import numpy as np
import pytest

from app import simulator
from app.simulator.native import accesses, shadow
from tests.support.engines import DisagreementError, forced, on_both
from tests.support.harness import build, ints, launch_of

UNITS = 96
STEPS = 10
ROUNDS = 200
SIZES = {"byte": 1, "word": 4}
ACCESSES = [(use, size) for use in ("read", "write") for size in SIZES] + [("atomic", "word")]
# For each barrier: its code, and the team that a unit meets in it.
BARRIERS = {
    "cube": ("__syncthreads();", lambda u: 0),
    "warp": ("__syncwarp();", lambda u: u // 32),
    "half warp": ("__syncwarp(u & 16 ? 0xFFFF0000 : 0xFFFF);", lambda u: u // 16),
    "first two warps": ('if (u < 64) asm volatile("bar.sync 1, 64;" ::: "memory");', lambda u: max(u, 63)),
    "last two warps": ('if (u >= 32) asm volatile("bar.sync 2, 64;" ::: "memory");', lambda u: min(u, 32)),
}
KINDS = [*ACCESSES, *BARRIERS]


def interpreter(memory, kinds=KINDS):
    """One kernel runs every program: `kinds` has its steps, and `places` the byte that each unit touches in each."""
    codes = {name: code for name, (code, _) in BARRIERS.items()} | {
        ("read", "byte"): "if (at >= 0) total += ((char*)m)[at];",
        ("read", "word"): "if (at >= 0) total += m[at / 4];",
        ("write", "byte"): "if (at >= 0) ((char*)m)[at] = value;",
        ("write", "word"): "if (at >= 0) m[at / 4] = value * 0x01010101;",
        ("atomic", "word"): "if (at >= 0) atomicAdd(m + at / 4, 0);",
    }
    cases = "\n".join(
        f"if (kinds[n] == {number}) {{ {codes[kind]} }}" for number, kind in enumerate(KINDS) if kind in kinds
    )
    return f"""int total = 0, *m = {memory}; if (u < 2) m[u] = 0; __syncthreads();
    for (int n = 0; n < {STEPS}; n++) {{ int at = places[n * {UNITS} + u], value = values[n * {UNITS} + u]; {cases} }}
    out[i] = total;"""


def random_program(rng):
    """Most steps are barriers or reads by a few units, so that many programs are clean and the rest only just race."""
    units = rng.sample([0, 1, 17, 32, 33, 50, 64, 95], rng.randint(2, 6))
    for _ in range(STEPS):
        kind = rng.choice(rng.choice([ACCESSES[:2], ACCESSES, list(BARRIERS), list(BARRIERS)]))
        chosen = [] if kind in BARRIERS else rng.sample(units, 1 if kind[0] == "write" else rng.randint(1, len(units)))
        yield kind, {unit: rng.randrange(0, 8, SIZES[kind[1]]) for unit in chosen}


def has_race(program):
    known, accesses = np.zeros((UNITS, UNITS), int), []
    for time, (kind, places) in enumerate(program, 1):
        np.fill_diagonal(known, time)
        if kind in BARRIERS:
            teams = np.array([BARRIERS[kind][1](unit) for unit in range(UNITS)])
            for team in set(teams):
                known[teams == team] = known[teams == team].max(axis=0)
        for unit, at in places.items():
            accesses.append((time, unit, kind[0], set(range(at, at + SIZES[kind[1]])), known[unit].copy()))
    return any(
        touched & also and (use != other or use == "write") and knows[unit] < time
        for (time, unit, use, touched, _), (_, _, other, also, knows) in itertools.combinations(accesses, 2)
    )


@pytest.mark.parametrize("memory", ["s", "g + 2 * blockIdx.x"])
def test_a_race_is_reported_if_and_only_if_there_is_one(memory):
    buffers = {"kinds": ints(STEPS), "places": ints(STEPS * UNITS), "g": ints(4), "out": ints(2 * UNITS)}
    buffers["values"] = np.arange(1, STEPS + 1, dtype=np.int32).repeat(UNITS)
    loaded, rng, races = simulator.load(*build(interpreter(memory), UNITS, buffers, {"s": 2})), random.Random(memory), 0
    for _ in range(ROUNDS):
        program = list(random_program(rng))
        buffers["kinds"][:] = [KINDS.index(kind) for kind, _ in program]
        buffers["places"][:] = [places.get(unit, -1) for _, places in program for unit in range(UNITS)]
        result, wanted = simulator.run(loaded, launch_of(2, buffers)), has_race(program)
        kinds = {finding.kind for finding in result.findings}
        assert (result.status, kinds) == ("ok", {"race"} if wanted else set()), program
        races += wanted
    assert ROUNDS / 4 < races < ROUNDS * 3 / 4


def verdicts_of_both_engines(memory, native):
    """Values repeat, since equal writes are no race. With `g` alone, the cubes meet too."""
    kinds = [kind for kind in KINDS if "two warps" not in kind]
    buffers = {"kinds": ints(STEPS), "places": ints(STEPS * UNITS), "g": ints(4), "out": ints(2 * UNITS)}
    buffers["values"] = ints(STEPS * UNITS)
    reduction = (
        'asm volatile("red.add.u32 [%0], 0;" :: "l"(m + at / 4) : "memory")'  # With no result, it is no polling.
    )
    body = interpreter(memory, kinds).replace("atomicAdd(m + at / 4, 0)", reduction)
    ptx, manifest = build(body, UNITS, buffers, {"s": 2})
    rng, verdicts = random.Random(memory), Counter()
    for _ in range(ROUNDS // 2):
        program = list(random_program(rng))
        buffers["kinds"][:] = [KINDS.index(kind) for kind, _ in program]
        buffers["places"][:] = [places.get(unit, -1) for _, places in program for unit in range(UNITS)]
        buffers["values"][:] = np.repeat(rng.choices([0, 1], k=STEPS), UNITS)
        verdicts[on_both(ptx, manifest, launch_of(rng.randint(1, 2), buffers), native=native)[1]] += 1
    return verdicts


@pytest.mark.parametrize("memory", ["s", "g"])
def test_the_native_engine_calls_no_race_clean(memory):
    verdicts = verdicts_of_both_engines(memory, forced())
    assert verdicts.keys() == {"clean", "race"}
    assert verdicts["clean"] > ROUNDS // 20


@pytest.mark.parametrize(
    ("method", "wrong"),
    [
        ("_scope_with", lambda visitor, record: record & 0),
        ("join", lambda visitor, entry, form=0: None),
    ],
    ids=["all threads are one", "reads are forgotten"],
)
def test_a_check_planted_wrong_in_the_native_engine_is_caught(monkeypatch, method, wrong):
    monkeypatch.setattr(shadow.Visitor, method, wrong)
    monkeypatch.setattr("app.simulator.native.stand_ins.routine_for", cache(accesses.routine_for.__wrapped__))
    planted = simulator.Simulator("always")
    planted.engine = forced().engine
    with pytest.raises(DisagreementError, match="findings"):
        verdicts_of_both_engines("g", planted)
