"""The lock of a model or an objective that holds other models, whose parameters are its own too."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from threading import RLock

# Only a trace shows which models a Module or an Objective calls, so each model reports as it is taken in.
_gathering: ContextVar[list[RLock] | None] = ContextVar("gathering", default=None)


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


def all_of(locks: Sequence[RLock]) -> RLock | AllOf:
    return locks[0] if len(locks) == 1 else AllOf(locks)


@contextmanager
def gathered() -> Iterator[list[RLock]]:
    """A new lock, and those that `share` is given meanwhile."""
    locks = [RLock()]
    token = _gathering.set(locks)
    try:
        yield locks
    finally:
        _gathering.reset(token)


def share(locks: Sequence[RLock]) -> None:
    """For a model that becomes a part of what is being built."""
    if (known := _gathering.get()) is not None:
        known += [lock for lock in locks if lock not in known]
