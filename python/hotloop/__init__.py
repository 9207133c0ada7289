"""Trains multi-layer perceptrons, fast, on a GPU or the CPU. docs/python.md is the manual."""

import builtins as _builtins
from typing import TYPE_CHECKING

# Type checkers cannot read an `__all__` that is put together, so these imports say what is public: the names
# that are repeated after `as`, and those in the `__all__` of a module that is imported whole.
from hotloop import _core, _nvidia
from hotloop import init as init
from hotloop._arrays import Dataset as Dataset
from hotloop._arrays import Tensor as Tensor
from hotloop._errors import DataError as DataError
from hotloop._errors import DeviceError as DeviceError
from hotloop._errors import NonFiniteLossError as NonFiniteLossError
from hotloop._image_layers import *  # noqa: F403
from hotloop._layers import *  # noqa: F403
from hotloop._mnist import Mnist as Mnist
from hotloop._mnist import load_mnist as load_mnist
from hotloop._model import Sequential as Sequential
from hotloop._module import Module as Module
from hotloop._objective import Objective as Objective
from hotloop._objective import frozen as frozen
from hotloop._operations import *  # noqa: F403
from hotloop._optimizer import AnyOptimizer as AnyOptimizer
from hotloop._optimizer import Muon as Muon
from hotloop._optimizer import ParameterUpdate as ParameterUpdate
from hotloop._optimizer import TensorOptimizer as TensorOptimizer
from hotloop._population import Member as Member
from hotloop._population import MemberResult as MemberResult
from hotloop._population import Population as Population
from hotloop._population import PopulationFitResult as PopulationFitResult
from hotloop._recipe import *  # noqa: F403
from hotloop._sources import ReadOptions as ReadOptions
from hotloop._sweeps import Sweep as Sweep
from hotloop._sweeps import Trial as Trial
from hotloop._sweeps import auto as auto
from hotloop._sweeps import sweep as sweep
from hotloop._tables import Importance as Importance
from hotloop._tables import Score as Score
from hotloop._tables import TableModel as TableModel
from hotloop._tables import TableTraining as TableTraining
from hotloop._tables import train_table as train_table
from hotloop._trainer import Epoch as Epoch
from hotloop._trainer import FitResult as FitResult
from hotloop._trainer import Metrics as Metrics
from hotloop._trainer import ParameterGroup as ParameterGroup
from hotloop._trainer import Trainer as Trainer
from hotloop._var import Var as Var

if TYPE_CHECKING:
    from hotloop._estimators import MLPClassifier as MLPClassifier
    from hotloop._estimators import MLPRegressor as MLPRegressor
    from hotloop._table_estimators import TableClassifier as TableClassifier
    from hotloop._table_estimators import TableRegressor as TableRegressor

__version__: str = _core.version


def gpu_count() -> int:
    """The number of usable GPUs: 0 without a GPU, without a driver, or in a build without CUDA."""
    return _core.gpu_count()


if not TYPE_CHECKING:
    _ESTIMATORS = ("MLPClassifier", "MLPRegressor", "TableClassifier", "TableRegressor")
    _PUBLIC = sorted({*(name for name in globals() if name[0] != "_"), *_ESTIMATORS} - {"TYPE_CHECKING"})
    # `from hotloop import *` leaves Python's own sum, max and the like alone.
    __all__ = [name for name in _PUBLIC if not hasattr(_builtins, name)]

    def __getattr__(name: str) -> object:
        # The estimators import scikit-learn, if it is there, and that takes a second.
        if name not in _ESTIMATORS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from hotloop import _estimators, _table_estimators

        return getattr(_estimators if name.startswith("MLP") else _table_estimators, name)

    def __dir__() -> list[str]:
        return [*_PUBLIC, "__version__"]

    # Pickles name a class by its module, and the private modules may be renamed.
    for _name in __all__:
        if isinstance(_public := globals().get(_name), type):
            _public.__module__ = __name__

_nvidia.prefer_pip_libraries()
