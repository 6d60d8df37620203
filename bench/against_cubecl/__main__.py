import argparse
from pathlib import Path

from bench import _corpus, against_cubecl
from bench.against_cubecl import back_ends, chart, command, latency, machine_code, sides, throughput
from bench.against_cubecl.rows import HEADER, Row

PARTS = ("latency", "hits", "batch", "command", "code", "memory", "back-ends")
MEMORY_MB = 1000
CHART = Path("docs/compile-times.svg")

parser = argparse.ArgumentParser(prog="python -m bench.against_cubecl", description=against_cubecl.__doc__)
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="measure only these parts")
parser.add_argument("--all", action="store_true", help="take no samples: all small kernels, and all of burn-suite")
parser.add_argument("--cpu", action="store_true", help="time misses and hits in CPU time, for a busy machine")
parser.add_argument("--chart", type=Path, help=f"where to draw the chart; a whole run in wall time redraws {CHART}")
arguments = parser.parse_args()

cases = _corpus.load()
notes = []
print(HEADER)
if "latency" in arguments.only:
    timings = latency.measure(cases, arguments.all, arguments.cpu)
    print(*latency.rows(timings), latency.lowering_row(cases), sep="\n", flush=True)
    notes.append(
        f"Times are {'CPU' if arguments.cpu else 'wall'} time, on every Burn and cubek kernel and on "
        f"{'all' if arguments.all else 'a seeded sample'} of the small ones. Repeated kernels are left out. "
        "A ratio is the median of the cases' own ratios, with each group weighted by its size. "
        f"NVRTC took {timings[0].scale:.2f} times its recorded time, and CubeCL's other times are scaled by that."
    )
    if path := arguments.chart or (CHART if arguments.only == PARTS and not arguments.cpu else None):
        chart.draw(timings, path)
        notes.append(f"The chart is in {path}.")
if "hits" in arguments.only:
    print(throughput.hit_row(cases, arguments.cpu), flush=True)
if "batch" in arguments.only:
    print(throughput.batch_row(cases), flush=True)
if "command" in arguments.only:
    print(command.cached_row(cases), flush=True)
if {"code", "memory"} & set(arguments.only):
    whole = "memory" in arguments.only
    sent = _corpus.load(["0.10"]) + cases if whole else list(filter(machine_code.is_compared, cases))
    results, megabytes = machine_code.measure(sent)
    print(*machine_code.rows(results), sep="\n")
    notes += machine_code.losses(results)
    if whole:
        measure = "Resident in the API and two children after the whole corpus, to 1 GB"
        print(Row(measure, len(sent), f"{megabytes:.0f} MB", "", megabytes / MEMORY_MB, at_most=1))
if "back-ends" in arguments.only:
    corpus, suite = sides.measure(cases), sides.measure(_corpus.burn_suite(arguments.all))
    print(*back_ends.rows(cases, corpus, suite), sep="\n")
    notes += back_ends.losses(corpus, suite)
print("", *notes, sep="\n")
