"""Collects results, keeps them on disk and prints them."""

import json
import math
import statistics
import sys
import textwrap
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cases import Case

Result = dict[str, Any]


class Report:
    """Each row is a case's fields, `hotloop` and `ratios` by executor, and `peers` by name."""

    def __init__(self, cases: list[Case], settings: dict[str, Any], path: Path | None) -> None:
        self._rows: dict[Case, dict[str, Any]] = {
            case: asdict(case) | {"hotloop": {}, "peers": {}, "ratios": {}} for case in cases
        }
        self._settings = settings
        self._path = path
        self._start = time.monotonic()
        self._save()

    def add_hotloop(self, case: Case, executor: str, result: Result) -> None:
        self._settings["device"] = result.get("device", self._settings["device"])
        self._add(case, "hotloop", executor, result)

    def add_peer(self, case: Case, peer: str, result: Result) -> None:
        self._add(case, "peers", peer, result)

    @property
    def failed(self) -> bool:
        return any("error" in r and not r.get("declined") for _, _, r in self._results())

    def text(self) -> str:
        threads = self._settings["threads"]
        title = self._settings["device"] + (f", threads: {threads}" if threads else "")
        lines = [f"{title}. Microseconds a step; ratios are to the fastest peer.", ""]
        lines += [*self._table(), "", *self._summaries(), *self._memory()]
        for case, name, result in self._results():
            if "error" in result:
                lines += [f"{case.name}, {name}:", textwrap.indent(result["error"], "    ")]
        return "\n".join(lines).rstrip()

    def _add(self, case: Case, kind: str, name: str, result: Result) -> None:
        if "error" not in result and not case.inference:
            first, last = result["first_loss"], result["last_loss"]
            if first is None or last is None or not last < first:
                result["error"] = f"the loss did not fall: {first} to {last}"
        row = self._rows[case]
        row[kind][name] = result
        if peer_times := _times(row["peers"]).values():
            row["ratios"] = {e: min(peer_times) / us for e, us in _times(row["hotloop"]).items()}
        self._save()
        outcome = result.get("error") or (
            f"{_time_cell(result)} us a step, set-up {result['setup_seconds']:.1f} s"
        )
        elapsed = time.monotonic() - self._start
        print(f"[{elapsed:3.0f} s] {case.name}, {name}: {outcome}", file=sys.stderr, flush=True)

    def _save(self) -> None:
        if self._path:
            document = self._settings | {"cases": list(self._rows.values())}
            partial = self._path.with_name(self._path.name + ".partial")
            partial.write_text(json.dumps(document, indent=1) + "\n")
            partial.replace(self._path)

    def _results(self) -> list[tuple[Case, str, Result]]:
        return [
            (case, name, result)
            for case, row in self._rows.items()
            for name, result in (row["hotloop"] | row["peers"]).items()
        ]

    def _table(self) -> list[str]:
        executors, peers = self._settings["executors"], self._settings["peers"]
        table = [["case", "widths", "batch", *peers]]
        table[0] += [title for executor in executors for title in (executor, "ratio")]
        for case, row in self._rows.items():
            cells = [case.name, "-".join(map(str, case.widths)), str(case.batch)]
            cells += [_time_cell(row["peers"].get(peer)) for peer in peers]
            for executor in executors:
                result, ratio = row["hotloop"].get(executor, {}), row["ratios"].get(executor)
                chosen = result.get("executor", executor)
                cells += [_time_cell(result) + (f" {chosen}" if chosen != executor else "")]
                cells += [f"{ratio:.2f}x" if ratio else ""]
            table.append(cells)
        sizes = [max(map(len, column)) for column in zip(*table, strict=True)]
        return [
            "  ".join(
                cell.ljust(sizes[index]) if index < 2 else cell.rjust(sizes[index])
                for index, cell in enumerate(cells)
            ).rstrip()
            for cells in table
        ]

    def _summaries(self) -> list[str]:
        rows = [row for case, row in self._rows.items() if case.group == "random"]
        return [
            f"{executor} on {len(ratios)} of {len(rows)} random shapes: "
            f"least {min(ratios):.2f}x, median {statistics.median(ratios):.2f}x"
            for executor in self._settings["executors"]
            if (ratios := [row["ratios"][executor] for row in rows if executor in row["ratios"]])
        ]

    def _memory(self) -> list[str]:
        figures: dict[str, list[str]] = {}
        for case, name, result in self._results():
            if case.group in ("named", "custom") and result.get("peak_device_bytes"):
                data = result["dataset_bytes"]
                figure = f"{name} {(result['peak_device_bytes'] - data) / 1e6:.1f}"
                figures.setdefault(case.name, []).append(f"{figure} (+{data / 1e6:.1f})")
        lines = [f"    {name}: {', '.join(items)}" for name, items in figures.items()]
        return ["Peak device memory in MB (+ the data set):", *lines] if lines else []


def _times(results: dict[str, Result]) -> dict[str, float]:
    return {name: r["us_per_step"] for name, r in results.items() if "error" not in r}


def _time_cell(result: Result | None) -> str:
    if not result:
        return ""
    if "error" in result:
        return "-" if result.get("declined") else "failed"
    decimals = max(0, 2 - math.floor(math.log10(result["us_per_step"])))
    return f"{result['us_per_step']:.{decimals}f}"
