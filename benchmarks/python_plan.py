"""Times `plan` on a full PyTorch environment, against an earlier gpufix on the same machine.

Usage: python3 benchmarks/python_plan.py EARLIER_GPUFIX PYTHON [ROUNDS]    with gpufix on PATH.
Exits 1 if the target is missed.
"""

import sys

from speed import medians

TARGET = 1.25


def main() -> int:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    earlier, python = sys.argv[1:3]
    rounds = int(sys.argv[3]) if sys.argv[3:] else 7
    programs = {"earlier": earlier, "now": "gpufix"}
    median = medians({name: [program, "plan", "--python", python] for name, program in programs.items()}, rounds)
    ratio = median["now"] / median["earlier"]
    print(f"plan takes {ratio:.2f} times what it did (target: {TARGET})")
    return int(ratio > TARGET)


if __name__ == "__main__":
    sys.exit(main())
