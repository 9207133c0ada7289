"""Times hotloop itself, through hotloop-bench."""

import json
import subprocess
from pathlib import Path
from typing import Any

from cases import Case
from process import last_lines


def measure(
    bench: Path, case: Case, executor: str, device: str, seconds: float, timeout: float
) -> dict[str, Any]:
    """Returns hotloop-bench's report, or `error`, with `declined` if it refused the executor."""
    command = [str(bench.resolve())]
    if case.group == "named":
        command += [case.name.removesuffix("-inference")]
    else:
        command += ["--widths", ",".join(map(str, case.widths))]
        command += ["--batch", str(case.batch), "--loss", case.loss]
    if case.members:
        command += ["--members", str(case.members)]
    if case.inference:
        command += ["--inference"]
    command += ["--executor", executor, "--device", device, "--seconds", str(seconds), "--json"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, check=False)
    except subprocess.TimeoutExpired:
        return {"error": f"timed out after {timeout:g} s"}
    except OSError as error:
        return {"error": str(error)}
    if done.returncode != 0:
        return {
            "error": last_lines(done.stderr) or f"exit status {done.returncode}",
            "declined": executor != "auto" and done.returncode > 0,
        }
    try:
        result: dict[str, Any] = json.loads(done.stdout)
    except json.JSONDecodeError:
        return {"error": f"not JSON: {last_lines(done.stdout)}"}
    return result
