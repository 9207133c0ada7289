"""How a peer's compiled work is timed."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

_RUNS = 5


@dataclass(frozen=True)
class Job:
    """One compiled form of a case."""

    form: str
    steps: int  # in one launch
    launch: Callable[[], object]
    synchronize: Callable[[], object]
    # Called after timing: checks the outputs, and returns losses and memory figures.
    finish: Callable[[], dict[str, Any]]


def measure(job: Job, seconds: float) -> dict[str, Any]:
    """Warms up, then takes the median of five synchronized runs of about `seconds`."""

    def run(launches: int) -> float:
        job.synchronize()
        start = time.perf_counter()
        for _ in range(launches):
            job.launch()
        job.synchronize()
        return time.perf_counter() - start

    run(1)
    launches = 2
    while (elapsed := run(launches)) < seconds / 2:
        launches *= 2
    launches = math.ceil(launches * seconds / elapsed)
    runs = [1e6 * run(launches) / (launches * job.steps) for _ in range(_RUNS)]
    return {
        "form": job.form,
        "us_per_step": statistics.median(runs),
        "runs_us": runs,
        **job.finish(),
    }
