"""What counters and exact tensor core sums cost, and what a sample saves. Both sides of a ratio are timed in turn."""

import time
from statistics import median

from app.simulator import Plan
from bench._simulated import SIDE, Problem, matmul, saxpy, tensor_core_matmul, transpose

ROUNDS = 7
SAMPLE = 256


def compare(name: str, problem: Problem, plain: Plan, costlier: Plan, target: float) -> None:
    pairs = [(problem.seconds(plain), problem.seconds(costlier)) for _ in range(ROUNDS)]
    without, within = (1000 * median(side) for side in zip(*pairs, strict=True))
    ratio = median(costly / cheap for cheap, costly in pairs)
    print(f"| {name} | {without:.1f} | {within:.1f} | {ratio:.2f} | {target} or less |", flush=True)


def sampling() -> None:
    problem = transpose(4096)
    seconds = []
    totals = []
    for sample in (SAMPLE, None):
        started = time.process_time()
        counters = problem.run(Plan(counters=True, sample=sample)).counters
        seconds.append(time.process_time() - started)
        assert counters
        totals.append(counters.totals)
    error = max(abs(totals[0][name] / exact - 1) for name, exact in totals[1].items() if exact)
    print(f"\nA 4,096 x 4,096 transpose takes {seconds[0]:.2f} s from {SAMPLE} cubes, and {seconds[1]:.1f} s whole.")
    print(f"The sample's worst total is off by {error:.2%}. The targets are 10 s and 2%.")


def main() -> None:
    on_tensor_cores = "matmul on tensor cores, 256x256x256", tensor_core_matmul(256)
    counted = [
        ("saxpy, 65,536 units", saxpy(65_536)),
        ("tiled matmul, 128x128x128", matmul(SIDE)),
        ("transpose, 512x512", transpose(512)),
        on_tensor_cores,
    ]
    print("| Kernel | CPU ms | With counters | Ratio | Target |\n|---|---|---|---|---|")
    for name, problem in counted:
        compare(name, problem, Plan(), Plan(counters=True), 1.5)
    print("\n| Kernel | With the quick sum, CPU ms | Exact | Ratio | Target |\n|---|---|---|---|---|")
    compare(*on_tensor_cores, Plan(has_exact_sums=False), Plan(), 2)
    sampling()


if __name__ == "__main__":
    main()
