"""Times `import hotloop` beyond `import numpy`, each time in a new process."""

import argparse
import statistics
import subprocess
import sys

PROGRAM = """
import time
start = time.perf_counter()
import numpy
between = time.perf_counter()
import hotloop
print(between - start, time.perf_counter() - between)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=15, help="default %(default)s")
    repeats = parser.parse_args().repeats
    runs = [subprocess.check_output([sys.executable, "-c", PROGRAM]).split() for _ in range(repeats)]
    numpy, hotloop = (statistics.median(map(float, column)) for column in zip(*runs, strict=True))
    print(f"import numpy {numpy:.3f} s, then import hotloop {hotloop:.3f} s (medians of {repeats})")


if __name__ == "__main__":
    main()
