"""Runs the peers, compiling side by side but timing strictly alone.

Compiling takes far longer than timing, so many workers do it at once. When one is ready,
all the others are suspended until it has been timed. Compilers also time kernels, to choose
among them, so named and heavy cases compile with the others suspended as well.
"""

import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from cases import Case
from process import Worker, WorkerError

Record = Callable[[Case, str, dict[str, Any]], None]


class Pool:
    def __init__(self, device: str, jobs: int, seconds: float, timeout: float, record: Record) -> None:
        self._device = device
        self._jobs = jobs
        self._seconds = seconds
        self._timeout = timeout
        self._record = record
        self._workers: list[Worker] = []
        # Held to run alone, and for whatever could disturb that: recording a result,
        # starting a worker or ending one.
        self._turn = threading.Lock()
        self._cancelled = False

    def run(self, work: dict[str, list[Case]]) -> None:
        """Records a result or an error for each case of each peer."""
        queues = [(peer, deque(cases)) for peer, cases in work.items() if cases]
        if not queues:
            return

        def serve(slot: int) -> None:
            for offset in range(len(queues)):
                self._drain(*queues[(slot + offset) % len(queues)])

        with ThreadPoolExecutor(self._jobs) as threads:
            try:
                list(threads.map(serve, range(self._jobs)))
            finally:
                self._cancelled = True
                for worker in list(self._workers):
                    worker.send_signal(signal.SIGKILL)

    def _drain(self, peer: str, queue: deque[Case]) -> None:
        """Takes cases until none is left, with a new worker after each failure."""
        while case := self._take(queue):
            with self._turn:
                worker = Worker(peer, self._device, self._timeout)
                self._workers.append(worker)
            try:
                worker.receive()
                while case:
                    self._measure(worker, peer, case)
                    case = self._take(queue)
            except WorkerError as error:
                with self._turn:
                    if case and not self._cancelled:
                        self._record(case, peer, {"error": str(error)})
            finally:
                with self._turn:
                    self._workers.remove(worker)
                    worker.close()

    def _take(self, queue: deque[Case]) -> Case | None:
        try:
            return None if self._cancelled else queue.popleft()
        except IndexError:
            return None

    def _measure(self, worker: Worker, peer: str, case: Case) -> None:
        def compile_case() -> float:
            start = worker.clock()
            worker.ask(asdict(case))
            return worker.clock() - start

        alone = self._jobs == 1 or case.group == "named" or case.heavy
        if not alone:
            setup_seconds = compile_case()
        with self._alone(worker):
            if alone:
                setup_seconds = compile_case()
            result = worker.ask({"seconds": self._seconds})
            result |= {"setup_seconds": setup_seconds, "compiled_alone": alone}
            self._record(case, peer, result)

    @contextmanager
    def _alone(self, worker: Worker) -> Iterator[None]:
        with self._turn:
            others = [other for other in self._workers if other is not worker]
            for other in others:
                other.suspend()
            try:
                for other in others:
                    other.wait_until_suspended()
                yield
            except WorkerError:
                worker.send_signal(signal.SIGKILL)  # it may still be using the GPU
                raise
            finally:
                for other in others:
                    other.resume()
