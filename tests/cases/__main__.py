"""Checks files of cases. With no file, those in tests/cases/data.

serve    asks a server for each case's code, and runs it on the simulator
execute  executes each case's machine code, and compares with its expected buffers
compare  executes each case's machine code, and compares with the simulator, so a case needs only a launch
engines  runs each case with the simulator's native engine forced on, and compares with the NumPy engine
verify   verifies what each step of the compiler leaves, with the optimiser, without it, and for NVRTC
"""

import argparse
import os
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from fnmatch import fnmatchcase
from functools import partial
from itertools import chain
from pathlib import Path

from app.runtime.gpu.cases import has_values, read
from tests.cases import engines, executing, verifying
from tests.cases.serving import Judge
from tests.sass.toolchains import Toolchain

FILES = sorted(Path(__file__).with_name("data").glob("*.jsonl.xz"))
_EXECUTED_AT_ONCE = 50
_SUITS = {
    "serve": lambda case: True,
    "execute": has_values,
    "compare": lambda case: case["launch"],
    "engines": lambda case: case["launch"],
    "verify": verifying.is_compiled,
}


def _flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m tests.cases", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=_SUITS)
    parser.add_argument("files", nargs="*", type=Path, default=FILES)
    parser.add_argument("--only", action="append", help="a pattern of names, such as '*.clamp.*'")
    parser.add_argument("--skip", action="append", default=[], help="a pattern of names to leave out")
    parser.add_argument("--every", type=int, default=1, help="take only one case in so many")
    parser.add_argument("--url", default="http://127.0.0.1:8000", help="for `serve`")
    parser.add_argument(
        "--mutants", type=int, default=0, help="for `engines`: also try each case without so many barriers, in turn"
    )
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    Toolchain.add_flags(parser)
    return parser.parse_intermixed_args()


def _chosen(flags: argparse.Namespace) -> list[dict]:
    def matches(case, patterns):
        return any(fnmatchcase(case["name"], pattern) for pattern in patterns)

    cases = filter(_SUITS[flags.action], chain.from_iterable(map(read, flags.files)))
    named = [case for case in cases if matches(case, flags.only or ["*"]) and not matches(case, flags.skip)]
    return named[:: flags.every]


def _problems(cases: list[dict], flags: argparse.Namespace) -> Iterator[str | None]:
    if flags.action == "serve":
        judge = Judge(flags.url, flags.options)
        with ThreadPoolExecutor(flags.jobs) as threads:
            yield from threads.map(lambda case: "; ".join(judge.problems(case)), cases)
        return
    if flags.action == "verify":
        with ProcessPoolExecutor(flags.jobs) as processes:
            yield from processes.map(verifying.problem, cases, chunksize=_EXECUTED_AT_ONCE)
        return
    parts = [cases[at : at + _EXECUTED_AT_ONCE] for at in range(0, len(cases), _EXECUTED_AT_ONCE)]
    if flags.action == "engines":
        yield from _on_both_engines(parts, flags)
        return
    check = executing.against_expected if flags.action == "execute" else executing.against_simulator
    with ProcessPoolExecutor(flags.jobs) as processes:
        yield from chain.from_iterable(processes.map(partial(check, Toolchain.from_flags(flags)), parts))


def _on_both_engines(parts: list[list[dict]], flags: argparse.Namespace) -> Iterator[str | None]:
    verdicts = Counter()
    with ProcessPoolExecutor(flags.jobs) as processes:
        for problems, tally in processes.map(partial(engines.compare, flags.options, flags.mutants), parts):
            verdicts += tally
            yield from problems
    for verdict, count in verdicts.most_common():
        print(f"{count:6} {verdict}")
    if not verdicts["clean"]:
        sys.exit("The native engine took no launch.")


def main() -> int:
    flags = _flags()
    if not (cases := _chosen(flags)):
        sys.exit("No case matches.")
    failures = 0
    for case, problem in zip(cases, _problems(cases, flags), strict=True):
        if problem:
            failures += 1
            print(f"{case['name']}: {problem}", flush=True)
    print(f"{len(cases) - failures} of {len(cases)} pass")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
