"""Plots hotloop's speed over the fastest peer's, from `compare.py --out FILE.json`."""

import argparse
import json
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

_PEER_NAMES = {"torch": "PyTorch", "jax": "JAX"}


def draw_grid(rows: list[dict[str, Any]], executor: str, device: str) -> Figure:
    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for width in sorted({row["widths"][1] for row in rows}):
        line = sorted((r["batch"], r["ratios"][executor]) for r in rows if r["widths"][1] == width)
        axes.plot(*zip(*line, strict=True), marker="o", label=f"width {width}")
    axes.axhline(1, color="black", linewidth=1)

    batches = sorted({row["batch"] for row in rows})
    ratios = [row["ratios"][executor] for row in rows]
    peers = [
        name
        for peer, name in _PEER_NAMES.items()
        if any(peer in row["peers"] and "error" not in row["peers"][peer] for row in rows)
    ]
    baseline = peers[0] if len(peers) == 1 else f"the faster of {' and '.join(peers)}"
    axes.set(xscale="log", yscale="log", xlabel="batch size", ylabel=f"speed over {baseline}")
    axes.set_title(f"hotloop ({executor}), three hidden layers, {device}", fontsize=10)
    axes.set_ylim(min(*ratios, 1) / 1.3, max(*ratios, 2) * 1.3)
    axes.margins(x=0.08)
    axes.set_xticks(batches, [f"{batch:,}" for batch in batches])
    axes.yaxis.set_major_locator(LogLocator(base=2))
    axes.yaxis.set_major_formatter("{x:g}x")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_minor_locator(NullLocator())
    axes.grid(color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def draw_workloads(rows: list[dict[str, Any]], executor: str, device: str) -> Figure:
    figure = Figure(figsize=(7.6, 0.8 + 0.56 * len(rows)), layout="constrained")
    axes = figure.subplots()
    bars = [("hotloop", "#d9480f"), ("jax", "0.45"), ("torch", "0.75")]
    for place, row in enumerate(rows):
        results = row["peers"] | {"hotloop": row["hotloop"][executor]}
        fastest_peer = row["ratios"][executor] * results["hotloop"]["us_per_step"]
        for order, (name, colour) in enumerate(bars):
            if name not in results or "error" in results[name]:
                continue
            time = results[name]["us_per_step"]
            speed = fastest_peer / time
            words = f"{_PEER_NAMES.get(name, name)} {time:,.{0 if time >= 100 else 1}f} µs"
            bar = axes.barh(place + 0.28 * (order - 1), speed, height=0.26, color=colour)
            axes.bar_label(bar, [words if order else f"{words}, {speed:.1f}x"], padding=3, fontsize=8)

    labels = [
        (f"{row['members']} models of " if row["members"] else "")
        + f"{'-'.join(map(str, row['widths']))}\nbatch {row['batch']:,}"
        for row in rows
    ]
    axes.set_yticks(range(len(rows)), labels, fontsize=9)
    axes.invert_yaxis()
    axes.margins(x=0.36, y=0.02)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_title(f"A training step: speed over the faster peer, {device}", fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the JSON from compare.py")
    parser.add_argument("svg", type=Path, help="the file to write")
    parser.add_argument("--executor", help="default: the first that was compared")
    parser.add_argument("--workloads", nargs="+", help="draw these as bars, in place of the grid")
    args = parser.parse_args()
    try:
        document = json.loads(args.results.read_text())
        executor = args.executor or document["executors"][0]
        rows = [r for r in document["cases"] if executor in r["ratios"]]
        named = {row["name"]: row for row in rows}
        rows = [row for row in rows if row["group"] == "grid"]
    except (OSError, ValueError, LookupError, TypeError) as error:
        parser.error(f"cannot read results from {args.results}: {error}")
    if args.workloads:
        if absent := [name for name in args.workloads if name not in named]:
            parser.error(f"{args.results} has no results for {absent[0]} under {executor} beside a peer")
        rows = [named[name] for name in args.workloads]
    elif not rows:
        parser.error(f"{args.results} has no --grid results for {executor} beside a peer")
    # Text stays text, and the same results give the same bytes.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "hotloop"})
    figure = (draw_workloads if args.workloads else draw_grid)(rows, executor, document["device"])
    figure.savefig(args.svg, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
