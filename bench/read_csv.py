"""Compare reading CSV with pandas.read_csv, in time and in peak memory, and print a Markdown table.

Each reading is a process of its own, on a file that is in the page cache. Needs pandas.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

PANDAS = """
import json, sys, time, pandas
start = time.perf_counter()
rows = len(pandas.read_csv(sys.argv[1]))
print(json.dumps({"rows": rows, "read_seconds": time.perf_counter() - start}))
"""
WORDS = ["Private", "Self-employed", "Federal", "Local", "State", '"Unpaid, at home"', "Never-worked", "?"]


def decimals(rng: random.Random) -> list[str]:
    return [f"{rng.gauss(0, 1):.6f}" for _ in range(32)]


def doubles(rng: random.Random) -> list[str]:
    return [repr(rng.gauss(0, 1)) for _ in range(32)]


def pixels(rng: random.Random) -> list[str]:
    return [str(rng.randrange(256) if rng.random() < 0.2 else 0) for _ in range(784)]


def mixed(rng: random.Random) -> list[str]:
    numbers = [str(rng.randrange(17, 90)), str(rng.randrange(10**6)), f"{rng.uniform(0, 500):.2f}"]
    return [*numbers, "" if rng.random() < 0.1 else f"{rng.random():.4f}", *rng.choices(WORDS, k=4)]


def stamps(rng: random.Random) -> list[str]:
    return [str(1_700_000_000 + rng.randrange(10**8)) for _ in range(16)]


KINDS: dict[str, Callable[[random.Random], list[str]]] = {
    kind.__name__: kind for kind in (decimals, doubles, pixels, mixed, stamps)
}


def write_table(path: Path, kind: str, megabytes: int) -> None:
    """Repeat 5 MB of random rows, which is far quicker than making them all and no easier to read."""
    rng = random.Random(0)
    block = bytearray()
    while len(block) < 5_000_000:
        block += ",".join([*KINDS[kind](rng), str(rng.randrange(10))]).encode() + b"\n"
    with path.open("wb") as file:
        file.write(",".join([*(f"x{i}" for i in range(len(KINDS[kind](rng)))), "y\n"]).encode())
        for _ in range(max(1, megabytes // 5)):
            file.write(block)


def run(command: list[str]) -> dict[str, float]:
    result: dict[str, float] = json.loads(subprocess.check_output(command))
    return result


def compare(program: Path, path: Path, repeats: int) -> list[str]:
    commands = [[str(program), str(path), "y"], [sys.executable, "-c", PANDAS, str(path)]]
    turns = [[run(command) for command in commands] for _ in range(repeats)]
    ours, theirs = (min(runs, key=lambda result: result["read_seconds"]) for runs in zip(*turns, strict=True))
    if ours["rows"] != theirs["rows"]:
        raise RuntimeError(f"hotloop read {ours['rows']} rows and pandas {theirs['rows']}")
    seconds = [
        f"{value:.2f}" for value in (ours["read_seconds"], theirs["read_seconds"], ours["encode_seconds"])
    ]
    ratios = [f"{ours[peak] / ours['tensor_bytes']:.2f}" for peak in ("read_peak", "encode_peak")]
    return [*seconds, f"{ours['tensor_bytes'] / 1e6:.0f}", *ratios]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("build/bin/hotloop-read-csv"))
    parser.add_argument("--kinds", nargs="+", choices=list(KINDS), default=list(KINDS))
    parser.add_argument("--megabytes", nargs="+", type=int, default=[100, 1000])
    parser.add_argument("--repeats", type=int, default=3, help="the fastest counts")
    arguments = parser.parse_args()

    print("| cells | file, MB | read, s | pandas, s | encode, s | tensors, MB | read peak | whole peak |")
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for kind in arguments.kinds:
            for megabytes in arguments.megabytes:
                write_table(path, kind, megabytes)
                cells = [kind, str(megabytes), *compare(arguments.program, path, arguments.repeats)]
                print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
