"""Our PTX against NVRTC's build of our CUDA. A short program need not be a fast one, so this counts what runs too."""

from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from statistics import geometric_mean
from typing import NamedTuple

from bench._corpus import Case
from bench.against_cubecl.machine_code import WORST_SHOWN
from bench.against_cubecl.rows import Row
from bench.against_cubecl.sass import is_narrower
from bench.against_cubecl.sides import MOST_STEPS, SLOW_SECONDS, Pair, Side

MUCH_LONGER, MUCH_SLOWER, MORE_STACK = 1.25, 1.2, 1.1

Loses = Callable[[Side, Side], bool]


class _Count(NamedTuple):
    name: str
    ours: int
    nvrtc: int


def _counts(pairs: Sequence[Pair], figure: Callable[[Side], int]) -> list[_Count]:
    counts = [_Count(pair.name, figure(pair.ours), figure(pair.nvrtc)) for pair in pairs]
    return [count for count in counts if count.ours and count.nvrtc]


def _is_much_longer(own: Side, other: Side) -> bool:
    return own.instructions > MUCH_LONGER * other.instructions


def _has_more_stack(own: Side, other: Side) -> bool:
    return own.stack_bytes > MORE_STACK * other.stack_bytes


def _is_slow_to_compile(own: Side, other: Side) -> bool:
    return own.seconds > max(SLOW_SECONDS, other.seconds)


def _is_narrower(own: Side, other: Side) -> bool:
    return is_narrower(own.accesses, other.accesses)


def _accesses(side: Side) -> int:
    return side.accesses.total()


_INSTRUCTIONS, _EXECUTED = attrgetter("instructions"), attrgetter("executed")


def _mean_row(measure: str, counts: Sequence[_Count], at_most: float | None = None) -> Row:
    ours, theirs = geometric_mean(count.ours for count in counts), geometric_mean(count.nvrtc for count in counts)
    return Row(measure, len(counts), f"{ours:,.1f}", f"{theirs:,.1f}", ours / theirs, at_most)


def _losers_row(measure: str, pairs: Sequence[Pair], loses: Loses) -> Row:
    ours = sum(loses(pair.ours, pair.nvrtc) for pair in pairs)
    theirs = sum(loses(pair.nvrtc, pair.ours) for pair in pairs)
    return Row(measure, len(pairs), str(ours), str(theirs), ours / len(pairs), at_most=0)


def rows(cases: Sequence[Case], corpus: Sequence[Pair], suite: Sequence[Pair]) -> Iterator[Row]:
    measure = "SASS instructions in `burn-suite`, to `backend: nvrtc`, geometric mean"
    yield _mean_row(measure, _counts(suite, _INSTRUCTIONS), 0.89)
    yield _losers_row(f"Of those, kernels with over {MUCH_LONGER} times the other's", suite, _is_much_longer)
    yield _losers_row("Of those, kernels with a tenth more stack than the other", suite, _has_more_stack)
    yield _losers_row("Of those, compiles of over a second that are slower than the other", suite, _is_slow_to_compile)

    executed = _counts([*corpus, *suite], _EXECUTED)
    burn = {case.name for case in cases if case.family == "burn"}
    cubek = {case.name for case in cases if case.is_cubek}
    yield _mean_row("SASS instructions executed in both sets, to the same, geometric mean", executed, 0.97)
    yield _mean_row("... `burn-suite`", _counts(suite, _EXECUTED))
    yield _mean_row("... the corpus", _counts(corpus, _EXECUTED))
    yield _mean_row("... its Burn kernels", [count for count in executed if count.name in burn])
    yield _mean_row("... its cubek kernels", [count for count in executed if count.name in cubek])
    ours = sum(count.ours <= MUCH_SLOWER * count.nvrtc for count in executed)
    theirs = sum(count.nvrtc <= MUCH_SLOWER * count.ours for count in executed)
    measure = f"Launches within {MUCH_SLOWER} times the other's"
    yield Row(measure, len(executed), f"{ours:,}", f"{theirs:,}", ours / len(executed), at_least=0.99)

    measure = "Global and shared loads and stores in the corpus's SASS, to the same"
    yield _mean_row(measure, _counts(corpus, _accesses))
    yield _losers_row("Kernels with narrower ones than the other", corpus, _is_narrower)
    yield _losers_row("... in `burn-suite`", suite, _is_narrower)


def losses(corpus: Sequence[Pair], suite: Sequence[Pair]) -> Iterator[str]:
    both = [*corpus, *suite]
    for what, counts in (
        ("instructions", _counts(suite, _INSTRUCTIONS)),
        ("executed instructions", _counts(both, _EXECUTED)),
    ):
        worse = sorted((count for count in counts if count.ours > count.nvrtc), key=lambda it: it.nvrtc / it.ours)
        shown = "".join(f"\n  {name}: {ours:,} to {theirs:,}" for name, ours, theirs in worse[:WORST_SHOWN])
        yield f"More {what} than with NVRTC in {len(worse)} of {len(counts)} kernels.{shown}"
    for what, pairs, loses, figure in (
        ("A tenth more stack", suite, _has_more_stack, attrgetter("stack_bytes")),
        ("Slower to compile", suite, _is_slow_to_compile, lambda side: f"{side.seconds:.1f} s"),
        ("Narrower loads or stores", both, _is_narrower, lambda side: sorted(side.accesses)),
    ):
        if shown := [
            f"\n  {name}: {figure(own)} to {figure(other)}" for name, own, other in pairs if loses(own, other)
        ]:
            yield f"{what} than with NVRTC:{''.join(shown)}"
    if uneven := [name for name, own, other in both if bool(own.executed) != bool(other.executed)]:
        yield f"Left out, as only one side ends within {MOST_STEPS:,} steps: {', '.join(uneven)}."
