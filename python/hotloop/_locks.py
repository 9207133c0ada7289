"""The lock of a model that nests others, whose parameters are its own too."""

from collections.abc import Sequence
from contextlib import ExitStack
from threading import RLock


class AllOf:
    """Holds several reentrant locks.

    It waits with none of them held: the thread that it waits for may want them all too, in a callback.
    """

    def __init__(self, locks: Sequence[RLock]) -> None:
        self._locks = locks

    def __enter__(self) -> None:
        while True:
            with ExitStack() as held:
                for lock in self._locks:
                    if not lock.acquire(blocking=False):
                        break
                    held.callback(lock.release)
                else:
                    held.pop_all()
                    return
            with lock:
                pass

    def __exit__(self, *exception: object) -> None:
        for lock in self._locks:
            lock.release()
