"""What a Trainer minimizes, as a function of any models and any data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NoReturn

from hotloop import _core, _locks
from hotloop._arrays import Tensor
from hotloop._checks import listed
from hotloop._model import Sequential, native_of
from hotloop._var import Var, of_var


class Objective:
    """A loss that is written as a function of Vars, and may call any models.

    The models keep their own parameters, which the objective names by the order of first call, as in
    "1.0.weight", or as Module.layer says. A parameter that gets no gradient is left alone.

    Args:
        widths: The function takes one [rows, width] Var for each. They are fed from a Dataset's inputs,
            targets and extras in turn.
        function: Is called once, now. The mean of what it returns is minimized: that is a scalar, or has the
            rows as its first axis.
    """

    def __init__(self, widths: int | Sequence[int], function: Callable[..., Var]) -> None:
        if not callable(function):
            raise TypeError(f"an Objective takes widths and then a function, but got {function!r}")
        with _locks.gathered() as locks:
            self._native = _core.objective(
                listed(widths), lambda inputs: of_var(function(*inputs), "an objective's result")._native
            )
        self._lock = _locks.all_of(locks)

    def parameters(self) -> dict[str, Tensor]:
        """Views of those of all its models, and of its own. See Sequential.parameters."""
        with self._lock:
            return self._native.parameters()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "an Objective, or a Trainer that has one, cannot be pickled or copied; use the trainer's "
            "save_checkpoint, and load_checkpoint on one that is built in the same way"
        )


def frozen(model: Sequential, x: Var) -> Var:
    """The model's outputs as in evaluation. This call gives its parameters no gradient, but `x` gets one."""
    native = native_of(model)
    _locks.share(model._locks)
    return _core.frozen(native, of_var(x, "frozen: x")._native)
