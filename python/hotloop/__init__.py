"""Trains multi-layer perceptrons, fast, on a GPU or the CPU. docs/python.md is the manual."""

from typing import TYPE_CHECKING

from hotloop import _core, _nvidia, init
from hotloop._arrays import Dataset, Tensor
from hotloop._errors import DataError, DeviceError, NonFiniteLossError
from hotloop._layers import (
    ELU,
    GELU,
    BatchNorm,
    Dropout,
    Embedding,
    FourierFeatures,
    GELUTanh,
    Layer,
    LayerNorm,
    LeakyReLU,
    Linear,
    LogSoftmax,
    Mish,
    ReLU,
    Residual,
    RMSNorm,
    Sigmoid,
    SiLU,
    Sine,
    Softmax,
    Softplus,
    Tanh,
)
from hotloop._mnist import Mnist, load_mnist
from hotloop._model import Sequential
from hotloop._population import Member, MemberResult, Population, PopulationFitResult
from hotloop._recipe import (
    L1,
    MSE,
    SGD,
    Adam,
    AdamW,
    BinaryCrossEntropy,
    Constant,
    Cosine,
    CrossEntropy,
    GivenGradient,
    Huber,
    Loss,
    OneCycle,
    Optimizer,
    RMSprop,
    Schedule,
    StepDecay,
)
from hotloop._tables import ReadOptions, Score, TableModel, TableTraining, train_table
from hotloop._trainer import Epoch, FitResult, Metrics, Trainer

if TYPE_CHECKING:
    from hotloop._estimators import MLPClassifier, MLPRegressor

__all__ = [
    "ELU", "GELU", "L1", "MSE", "SGD", "Adam", "AdamW", "BatchNorm", "BinaryCrossEntropy", "Constant",
    "Cosine", "CrossEntropy", "DataError", "Dataset", "DeviceError", "Dropout", "Embedding", "Epoch",
    "FitResult", "FourierFeatures", "GELUTanh", "GivenGradient", "Huber", "Layer", "LayerNorm", "LeakyReLU",
    "Linear", "LogSoftmax", "Loss", "MLPClassifier", "MLPRegressor", "Member", "MemberResult", "Metrics",
    "Mish", "Mnist", "NonFiniteLossError", "OneCycle", "Optimizer", "Population", "PopulationFitResult",
    "RMSNorm", "RMSprop", "ReLU", "ReadOptions", "Residual", "Schedule", "Score", "Sequential", "SiLU",
    "Sigmoid", "Sine", "Softmax", "Softplus", "StepDecay", "TableModel", "TableTraining", "Tanh", "Tensor",
    "Trainer", "gpu_count", "init", "load_mnist", "train_table",
]  # fmt: skip
__version__: str = _core.version


def gpu_count() -> int:
    """The number of usable GPUs: 0 without a GPU, without a driver, or in a build without CUDA."""
    return _core.gpu_count()


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # The estimators import scikit-learn, if it is there, and that takes a second.
        if name not in ("MLPClassifier", "MLPRegressor"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from hotloop import _estimators

        return getattr(_estimators, name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]


# Pickles name a class by its module, and the private modules may be renamed.
for _name in __all__:
    if isinstance(_public := globals().get(_name), type):
        _public.__module__ = __name__

_nvidia.prefer_pip_libraries()
