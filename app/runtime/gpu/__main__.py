"""Run the cases that `cubekiln prepare-gpu-cases` wrote, and compare their results."""

import argparse
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from app.runtime import gpu
from app.runtime.gpu import cases
from app.runtime.packing import LaunchError
from ir.cuda.targets import TARGETS, Target

CASE_SECONDS = 30


@dataclass
class Tally:
    failures: int = 0
    contexts: int = 0


def check(context: gpu.Context, chip: Target, case: cases.Case, seconds: float) -> str | None:
    if not gpu.has_room(chip, case.manifest):
        return f"it needs {case.manifest.shared_bytes} bytes of shared memory, which {chip.name} does not have"
    try:
        return case.difference(context.run(case.cubin, case.manifest, case.packed, seconds))
    except (gpu.GpuError, LaunchError) as fault:
        return str(fault)


def check_all(chip: Target, share: Sequence[cases.Case], seconds: float) -> Tally:
    tally = Tally()
    with closing(gpu.Context()) as context:
        for case in share:
            if difference := check(context, chip, case, seconds):
                tally.failures += 1
                print(f"{case.name}: {difference}\n", end="", flush=True)
        tally.contexts = context.times_opened
    return tally


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m app.runtime.gpu", description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--jobs", type=int, default=1, help="contexts at once, which helps only if many cases fault")
    parser.add_argument("--seconds", type=float, default=CASE_SECONDS, help="the time that one case may take")
    arguments = parser.parse_args()
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1.")
    prepared = cases.load(arguments.file)
    try:
        device = gpu.find()
    except gpu.GpuError as fault:
        parser.exit(3, f"There is no GPU to run on: {fault}\n")
    chip = TARGETS[device.target]
    if not all(gpu.runs(chip, TARGETS[case.manifest.target]) for case in prepared):
        parser.error(f"{device.name} cannot run these cases. Prepare them with --target {device.target}.")
    started = time.monotonic()
    shares = [prepared[first :: arguments.jobs] for first in range(arguments.jobs)]
    with ThreadPoolExecutor(arguments.jobs) as threads:
        tallies = list(threads.map(lambda share: check_all(chip, share, arguments.seconds), shares))
    failures = sum(tally.failures for tally in tallies)
    contexts = sum(tally.contexts for tally in tallies)
    print(f"{time.monotonic() - started:.1f} s. CUDA contexts made: {contexts}", file=sys.stderr)
    print(f"{len(prepared) - failures} of {len(prepared)} pass on {device.name}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
