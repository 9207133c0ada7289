"""Plots hotloop's speed over the fastest peer's, from `compare.py --grid --out FILE.json`."""

import argparse
import json
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

_PEER_NAMES = {"torch": "PyTorch", "jax": "JAX"}


def draw(rows: list[dict[str, Any]], executor: str, device: str) -> Figure:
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the JSON from compare.py")
    parser.add_argument("svg", type=Path, help="the file to write")
    parser.add_argument("--executor", help="default: the first that was compared")
    args = parser.parse_args()
    try:
        document = json.loads(args.results.read_text())
        executor = args.executor or document["executors"][0]
        rows = [r for r in document["cases"] if r["group"] == "grid" and executor in r["ratios"]]
    except (OSError, ValueError, LookupError, TypeError) as error:
        parser.error(f"cannot read results from {args.results}: {error}")
    if not rows:
        parser.error(f"{args.results} has no --grid results for {executor} beside a peer")
    # Text stays text, and the same results give the same bytes.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "hotloop"})
    figure = draw(rows, executor, document["device"])
    figure.savefig(args.svg, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
