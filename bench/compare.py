"""Times hotloop beside PyTorch and JAX in their fastest forms, and prints the ratios."""

import argparse
import math
import os
import shutil
import signal
import sys
from collections.abc import Callable
from pathlib import Path

import engine
from cases import LOSSES, WORKLOADS, Case, grid_cases, random_cases
from pool import Pool
from report import Report

PEERS = ("torch", "jax")
EXECUTORS = ("auto", "eager", "graph", "fused")


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def duration(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a positive time")
    return float(text)


def widths(text: str) -> tuple[int, ...]:
    if "," not in text:
        raise argparse.ArgumentTypeError("give at least an input and an output width")
    return tuple(count(item) for item in text.split(","))


def some_of(choices: tuple[str, ...]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = [] if text == "none" else list(dict.fromkeys(text.split(",")))
        if not set(names) <= set(choices):
            raise argparse.ArgumentTypeError(f"choose from {','.join(choices)}, or none")
        return names

    return parse


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument_group("cases (default: mnist table sweep field wide; CPU: mnist)").add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    add("--widths", type=widths, help="a shape of your own, such as 32,128,128,1")
    add("--batch", type=count, help="for --widths (default 256)")
    add("--loss", choices=LOSSES, help="for --widths (default mse)")
    add("--members", type=count, default=0, help="for --widths: train so many models at once")
    add("--inference", action="store_true", help="for --widths: time the forward pass only")
    add("--random", type=count, default=0, metavar="N", help="N random shapes")
    add("--seed", type=int, default=0, help="for --random")
    add("--grid", action="store_true", help="3 widths by 4 batch sizes, for plot.py")
    add = parser.add_argument_group("contenders").add_argument
    add("--bench", type=Path, default=Path("build/bin/hotloop-bench"), help="default %(default)s")
    add("--executors", type=some_of(EXECUTORS), default=["auto"], help="such as graph,fused")
    add("--peers", type=some_of(PEERS), help="or none (default torch,jax; CPU: torch)")
    add("--grid-peers", type=some_of(PEERS), help="for --grid (default: as --peers)")
    add = parser.add_argument_group("method").add_argument
    add("--device", choices=("auto", "cpu", "cuda"), default="auto")
    add("--threads", type=count, help="on the CPU, for hotloop and PyTorch (default: all)")
    add("--jobs", type=count, help="peers compiling at once (default: 3/4 of the cores; CPU: 1)")
    add("--seconds", type=duration, default=0.1, help="of each timed run (default 0.1)")
    add("--timeout", type=duration, default=150, help="seconds for one compile (default 150)")
    add("--out", type=Path, metavar="FILE.json", help="rewritten after each result")
    args = parser.parse_intermixed_args()

    if args.device == "auto":
        args.device = "cuda" if shutil.which("nvidia-smi") else "cpu"
    if unknown := [name for name in args.workloads if name not in WORKLOADS]:
        parser.error(f"unknown workload {unknown[0]}; choose from {', '.join(WORKLOADS)}")
    if not args.widths and (args.batch or args.loss or args.members or args.inference):
        parser.error("--batch, --loss, --members and --inference need --widths")
    if args.members and args.inference:
        parser.error("--inference is for a single model")
    if args.threads and args.device != "cpu":
        parser.error("--threads needs --device cpu")
    if args.executors and not args.bench.is_file():
        parser.error(f"{args.bench} does not exist; run ./run build")
    if args.out and not args.out.parent.is_dir():
        parser.error(f"{args.out.parent} is not a directory")

    cores, cpu = len(os.sched_getaffinity(0)), args.device == "cpu"
    args.threads = (args.threads or cores) if cpu else None
    args.jobs = args.jobs or (1 if cpu else max(1, cores * 3 // 4))
    if args.peers is None:
        args.peers = ["torch"] if cpu else list(PEERS)
    if args.grid_peers is None:
        args.grid_peers = args.peers
    return args


def select_cases(args: argparse.Namespace) -> list[Case]:
    cases = [WORKLOADS[name] for name in dict.fromkeys(args.workloads)]
    if args.widths:
        batch, loss = args.batch or 256, args.loss or "mse"
        cases.append(Case("custom", "custom", args.widths, batch, loss, args.inference, members=args.members))
    cases += random_cases(args.random, args.seed)
    if args.grid:
        cases += grid_cases()
    default = ["mnist"] if args.device == "cpu" else ["mnist", "table", "sweep", "field", "wide"]
    return cases or [WORKLOADS[name] for name in default]


def main() -> int:
    args = parse_arguments()
    cases = select_cases(args)
    if args.threads:
        os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(args.threads)
    work = {
        peer: [c for c in cases if peer in (args.grid_peers if c.group == "grid" else args.peers)]
        for peer in PEERS
    }
    recorded = ("device", "threads", "executors", "jobs", "seconds", "seed")
    settings = {name: getattr(args, name) for name in recorded}
    report = Report(cases, settings | {"peers": [peer for peer in PEERS if work[peer]]}, args.out)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for case in cases:
            for executor in args.executors:
                result = engine.measure(args.bench, case, executor, args.device, args.seconds, args.timeout)
                report.add_hotloop(case, executor, result)
        Pool(args.device, args.jobs, args.seconds, args.timeout, report.add_peer).run(work)
    except KeyboardInterrupt:
        print(f"{report.text()}\nInterrupted: some results are missing.")
        return 130
    print(report.text())
    return int(report.failed)


if __name__ == "__main__":
    sys.exit(main())
