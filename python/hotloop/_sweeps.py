"""Searches of a table's settings by cross-validation. docs/sweeps.md has the rules."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from hotloop import _core, _files
from hotloop._checks import of_type
from hotloop._doubts import warn
from hotloop._extras import library
from hotloop._files import PathLike
from hotloop._sources import ReadOptions
from hotloop._tables import CommonSettings, Score, TableModel, is_guess, require_known, run_on_table
from hotloop._trainer import Executor, Precision

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from hotloop._sources import Source

    class Options(CommonSettings, total=False):
        reading: ReadOptions | None
        device: str
        executor: Executor
        precision: Precision
        out: PathLike | None
        resume: bool
        report: PathLike | None
        progress: bool
        stop: threading.Event | None


# The keywords that are no settings of the model, with their defaults.
RUN = {
    "reading": None, "device": "auto", "executor": "auto", "precision": "auto", "out": None, "resume": False,
    "report": None, "progress": False, "stop": None,
}  # fmt: skip


@dataclass(frozen=True)
class Trial:
    """One choice of settings in a sweep."""

    number: int
    score: float
    """The mean of `scores`. NaN if training diverged, or has not ended."""
    deviation: float
    scores: list[float]
    """The sweep's `measure` on each held-out fold."""
    settings: dict[str, Any]


@dataclass(frozen=True)
class Sweep:
    """What `sweep` or `auto` made, and how."""

    model: TableModel | None
    """Trained anew on all rows. None after a stop."""
    measure: str
    """A metric's name, or "loss"."""
    validation: float
    """The `measure` to expect on new rows, which the best trial's own score overstates. NaN after a stop."""
    score: Score | None
    """From `auto`, every metric in that way."""
    trials: list[Trial] = field(repr=False)
    """The leaderboard, best first."""
    chosen: list[int]
    """For each member of the model, the number of its trial."""
    resumed: int
    """How many trials were taken from an earlier run."""
    notes: list[str]
    stopped: bool


def spelled(value: Any) -> str:
    """One value of a grid, as --search takes it."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    return ("-".join(map(str, value)) or "none") if np.ndim(value) else str(value)


def search_flags(search: Mapping[str, Any]) -> list[str]:
    flags = []
    for name, values in of_type(search, Mapping, "search must be a dict").items():
        grid = [values] if np.isscalar(values) else values
        flags.append(f"{name.replace('_', '-')}={','.join(map(spelled, grid))}")
    return flags


def run_search(
    function: str, table: Source, target: str | Sequence[str], given: Mapping[str, Any], **own: Any
) -> Sweep:
    require_known(given.keys() - RUN.keys(), CommonSettings, function)
    options: dict[str, Any] = {**RUN, **given, **own}
    if options["out"]:
        options["journal"] = os.fspath(_files.checked(options["out"], "out")) + ".trials"
    tqdm = library("tqdm.auto", "a progress bar").tqdm if options["progress"] else None
    begun = time.monotonic()

    def work(rows: _core.Table, options: dict[str, Any]) -> tuple[Any, ...]:
        if isinstance(limit := options.get("time_limit"), Real) and float(limit) > 0:
            options["time_limit"] = max(
                float(limit) - (time.monotonic() - begun), 1e-9
            )  # Reading counts too.
        layout = "{l_bar}{bar}| {elapsed}<{remaining}"
        with nullcontext() if tqdm is None else tqdm(total=1000, desc=function, bar_format=layout) as bar:

            def show(done: float) -> None:
                if bar is not None:
                    bar.update(int(1000 * done) - bar.n)

            result = _core.search_table(rows, options | {"on_progress": show}, function == "auto")
            if result[0] is not None:
                show(1.0)
        return result

    (native, *rest), notes = run_on_table(work, table, target, options["reading"], options)
    done = Sweep(None if native is None else TableModel(native), *rest)
    done.notes.extend(notes)
    for note in filter(is_guess, done.notes):
        warn(note)
    return done


def sweep(
    table: Source,
    target: str | Sequence[str],
    *,
    search: Mapping[str, Any] | None = None,
    trials: int | None = None,
    folds: int = 5,
    ensemble: int = 1,
    **options: Unpack[Options],
) -> Sweep:
    """Does what `hotloop sweep` does: tries settings by cross-validation, and keeps the best.

    Args:
        search: Grids and ranges in place of the default space, as in
            `{"hidden": [[64], [256, 256]], "dropout": [0, 0.2], "lr": "1e-4..1e-2"}`.
        trials: By default 100, or the whole of a grid.
        ensemble: How many of the best trials make the model.
        options: The keywords of `train_table` but `validation`, `patience` and `on_epoch`. A setting holds
            for every trial. With `out`, the same call goes on after Ctrl-C. `progress=True` shows a bar.
    """
    flags = search_flags({} if search is None else search)
    return run_search(
        "sweep", table, target, options, search=flags, trials=trials, folds=folds, ensemble=ensemble
    )


def auto(
    table: Source,
    target: str | Sequence[str],
    *,
    time_limit: float | None = None,
    trials: int | None = None,
    folds: int = 5,
    ensemble: int | None = None,
    **options: Unpack[Options],
) -> Sweep:
    """Does what `hotloop auto` does: searches, and weighs the best trials into an ensemble.

    Args:
        time_limit: In seconds. If it cuts the work short, the model depends on the machine's speed.
        trials: The most trials. By default it follows from the table and the device.
        ensemble: The most networks in the model.
        options: As for `sweep`.
    """
    return run_search(
        "auto", table, target, options, time_limit=time_limit, trials=trials, folds=folds, ensemble=ensemble
    )
