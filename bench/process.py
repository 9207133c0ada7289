"""The parent's handle on a worker, which it can question, suspend and end."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

_POLL_SECONDS = 0.2
_SUSPEND_SECONDS = 1.0


class WorkerError(Exception):
    """A worker died or ran out of time."""


def last_lines(text: str) -> str:
    return "\n".join(line[:300] for line in text.strip().splitlines()[-8:])


class Worker:
    def __init__(self, peer: str, device: str, timeout: float) -> None:
        self._timeout = timeout
        self._suspended = False
        self._running_seconds = 0.0
        self._running_since = time.monotonic()
        # Caches of its own: a suspended worker may hold a lock in one, and a choice tuned
        # beside other workers must not reach a case that compiles alone.
        self._directory = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        directory = Path(self._directory.name)
        self._log = directory / "log"
        environment = os.environ | {
            "CUDA_CACHE_PATH": str(directory / "cuda"),
            "TRITON_CACHE_DIR": str(directory / "triton"),
            "TORCHINDUCTOR_CACHE_DIR": str(directory / "inductor"),
            "TORCHINDUCTOR_COMPILE_THREADS": "4",
        }
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, Path(__file__).with_name("worker.py"), peer, device],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment,
                bufsize=0,
                process_group=0,  # so that signals reach its compilers too
            )

    def clock(self) -> float:
        """Seconds that the worker has run, not counting suspension."""
        if self._suspended:
            return self._running_seconds
        return self._running_seconds + time.monotonic() - self._running_since

    def ask(self, message: dict[str, Any]) -> dict[str, Any]:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # receive() says why it died
            self._process.stdin.write(json.dumps(message).encode() + b"\n")
        return self.receive()

    def receive(self) -> dict[str, Any]:
        assert self._process.stdout
        deadline = self.clock() + self._timeout
        while not select.select([self._process.stdout], [], [], _POLL_SECONDS)[0]:
            if self.clock() > deadline:
                raise self._error(f"timed out after {self._timeout:g} s")
        line = self._process.stdout.readline()
        if not line:
            raise self._error("the worker died")
        reply: dict[str, Any] = json.loads(line)
        return reply

    def suspend(self) -> None:
        self._running_seconds, self._suspended = self.clock(), True
        self.send_signal(signal.SIGSTOP)

    def wait_until_suspended(self) -> None:
        """Gives up after a while: a process inside vfork() waits for its stopped child."""
        deadline = time.monotonic() + _SUSPEND_SECONDS
        flags = os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT
        while not os.waitid(os.P_PID, self._process.pid, flags) and time.monotonic() < deadline:
            time.sleep(0.002)

    def resume(self) -> None:
        self._running_since, self._suspended = time.monotonic(), False
        self.send_signal(signal.SIGCONT)

    def close(self) -> None:
        self.send_signal(signal.SIGKILL)
        self._process.wait()
        self._directory.cleanup()

    def send_signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)

    def _error(self, reason: str) -> WorkerError:
        return WorkerError(f"{reason}\n{last_lines(self._log.read_text(errors='replace'))}".strip())
