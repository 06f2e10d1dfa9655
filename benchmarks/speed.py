"""Times `plan`, `health` and `verify` on a healthy GPU machine, against the least that they could take.

Run it with gpufix on PATH. It exits 1 if a target is missed.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

KERNEL = ["/usr/bin/python3", str(Path(__file__).parents[1] / "tests/beds/workload.py"), "cuda"]
CHECKS = ("cuda", "nvrtc", "nvcc", "cublas", "cudnn", "opencl", "optix")
# gpufix does not wait for the driver to tear its last context down; the next command must not pay for that.
PAUSE = 0.3


def seconds(argv: list[str]) -> float:
    time.sleep(PAUSE)
    started = time.perf_counter()
    subprocess.run(argv, check=True, capture_output=True, env={**os.environ, "CUDA_CACHE_DISABLE": "1"})
    return time.perf_counter() - started


def medians(commands: dict[str, list[str]], rounds: int) -> dict[str, float]:
    """Interleaved, so that drift touches every command alike. The first round only warms the disk cache."""
    samples = [{name: seconds(argv) for name, argv in commands.items()} for _ in range(rounds + 1)][1:]
    median = {}
    for name in commands:
        times = [sample[name] for sample in samples]
        median[name] = statistics.median(times)
        print(f"{name:24}{median[name]:6.2f} s   ({min(times):.2f} to {max(times):.2f})")
    return median


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rounds", type=int, nargs="?", default=11, help="for plan and health; verify gets three")
    parser.add_argument("--earlier", metavar="GPUFIX", help="an earlier gpufix to compare with")
    options = parser.parse_args()

    # health comes after a program that has ended, since a busy GPU would get no kernel.
    quick = {"a bare kernel": KERNEL, "health": ["gpufix", "health"], "plan": ["gpufix", "plan"]}
    single_checks = {f"verify --check {name}": ["gpufix", "verify", "--check", name] for name in CHECKS}
    slow = {"verify": ["gpufix", "verify"], **single_checks}
    if options.earlier:
        quick["the earlier plan"] = [options.earlier, "plan"]
        slow["the earlier verify"] = [options.earlier, "verify"]
    median = medians(quick, options.rounds) | medians(slow, 3)

    slowest = max(single_checks, key=median.__getitem__)
    targets = [("plan", "a bare kernel", 2.0), ("health", "a bare kernel", 1.5), ("verify", slowest, 1.5)]
    if options.earlier:
        targets += [("plan", "the earlier plan", 1.0), ("verify", "the earlier verify", 1.5)]
    for name, floor, limit in targets:
        print(f"{name} takes {median[name] / median[floor]:.2f} times {floor} (target: {limit})")
    return int(any(median[name] > limit * median[floor] for name, floor, limit in targets))


if __name__ == "__main__":
    sys.exit(main())
