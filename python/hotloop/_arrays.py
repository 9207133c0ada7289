"""Arrays on their way in and out. NumPy's and DLPack's are shared, not copied, where the type allows."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np

from hotloop import _core, _pickles
from hotloop._cells import as_floats, require_unmasked
from hotloop._checks import of_type
from hotloop._doubts import narrowed, warn_if_unscaled, warn_of_conversion
from hotloop._operators import Operators

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

    class SupportsDLPack(Protocol):
        def __dlpack_device__(self) -> tuple[Any, int]: ...

    Array: TypeAlias = ArrayLike | SupportsDLPack

# DLPack's numbers.
CPU, CUDA, CUDA_MANAGED = 1, 2, 13
LEGACY_STREAM, NO_SYNCHRONIZATION = 1, -1

FLOATS = ("float32", "bfloat16")
INTEGERS = ("int32", "uint8")
# Row weights are summed in float32, which has ample room while the largest is within 2 to this power of 1.
WEIGHT_EXPONENT = 24


def _is_operand(value: object) -> bool:
    """Otherwise the other library gives the result, in its own type."""
    return isinstance(value, Tensor | int | float) and not isinstance(value, np.generic)


class Tensor(Operators):
    """An array in hotloop's memory: a prediction, or a view of a parameter or a gradient.

    `torch.from_dlpack`, `jax.numpy.from_dlpack` and `cupy.from_dlpack` share it without a copy.
    A pickled tensor comes back on the CPU; a deep copy stays on its device.

    Operators with tensors and Python's numbers give a new tensor, and those with another library's array are
    that library's. `+=` and its like overwrite the elements. `==` compares identity: see hotloop.equal.
    """

    _is_comparison = False

    def __init__(self, native: _core.Tensor) -> None:
        if not isinstance(native, _core.Tensor):
            raise TypeError(
                "a Tensor comes from Trainer.predict or Sequential.parameters. "
                "Methods take arrays as they are, and tensor.copy_from(array) fills a parameter"
            )
        self._native = native

    @property
    def shape(self) -> tuple[int, ...]:
        """The extents, outermost first."""
        return tuple(self._native.shape)

    @property
    def dtype(self) -> np.dtype[np.float32]:
        """Always NumPy's float32."""
        return np.dtype(np.float32)

    @property
    def device(self) -> str:
        """Either "cpu" or "cuda:N"."""
        return "cpu" if self._native.gpu < 0 else f"cuda:{self._native.gpu}"

    def numpy(self) -> NDArray[np.float32]:
        """The values: shared if they are on the CPU, and otherwise copied."""
        return self._native.numpy()

    def copy_from(self, values: Array) -> None:
        """Overwrites the elements. `values` is broadcast, converted and transferred as needed."""
        require_unmasked(values, "the values")
        if goes_through_numpy(values):
            values = narrowed(as_numpy(values))
        self._native.copy_from(borrow(values, FLOATS))

    def _operate(self, name: str, *operands: Any) -> Any:
        if not all(map(_is_operand, operands)):
            return NotImplemented
        result = _core.call(name, [borrow_operand(own, name) for own in operands], ())
        result._is_comparison = name in ("less", "less_equal")
        return result

    def _update(self, sign: str, other: Any) -> Any:
        if not _is_operand(other):
            return NotImplemented
        _core.update(self._native, sign, borrow_operand(other, f"{sign}="))
        return self

    def __iadd__(self, other: Any) -> Any:
        return self._update("+", other)

    def __isub__(self, other: Any) -> Any:
        return self._update("-", other)

    def __imul__(self, other: Any) -> Any:
        return self._update("*", other)

    def __itruediv__(self, other: Any) -> Any:
        return self._update("/", other)

    def __ipow__(self, other: Any) -> Any:
        if not _is_operand(other):
            return NotImplemented
        self.copy_from(_core.call("pow", [self._native, borrow_operand(other, "**=")], ()))
        return self

    def __float__(self) -> float:
        if math.prod(self.shape) != 1:
            raise TypeError(f"only a tensor of one element is a number, but the shape is {self.shape}")
        return float(self.numpy().item())

    def __bool__(self) -> bool:
        """As for NumPy's arrays if it is a scalar or a comparison, and otherwise whether it has rows."""
        return bool(self.numpy()) if self._is_comparison or not self.shape else len(self) > 0

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar tensor has no length")
        return self.shape[0]

    def __getstate__(self) -> dict[str, Any]:
        return _pickles.stamped(values=self.numpy())

    def __setstate__(self, state: dict[str, Any]) -> None:
        _pickles.require_readable(state, self)
        self._native = _core.tensor_from(borrow(state["values"], FLOATS))

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return Tensor(self._native.copy(False))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False and (self.device != "cpu" or np.dtype(dtype or np.float32) != np.float32):
            raise ValueError(f"this float32 tensor on {self.device} cannot be given without a copy")
        return self.numpy().astype(dtype or np.float32, copy=bool(copy))

    def __dlpack_device__(self) -> tuple[int, int]:
        return (CPU, 0) if self._native.gpu < 0 else (CUDA, self._native.gpu)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        native = self._native
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if tuple(dl_device) != (CPU, 0) or copy is False:
                raise BufferError(f"a tensor on {self.device} cannot be shared with device {dl_device}")
            native = native.copy(True)
        elif copy:
            native = native.copy(False)
        if native.gpu >= 0 and stream not in (None, LEGACY_STREAM, NO_SYNCHRONIZATION):
            native.order_before(stream_handle(stream))
        return native.shared().__dlpack__(max_version=max_version)

    def __repr__(self) -> str:
        return f"Tensor({np.array2string(self.numpy(), prefix='Tensor(')}, device={self.device!r})"


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows to train on or to evaluate: arrays of NumPy, PyTorch, JAX or CuPy, data frames or lists."""

    inputs: Array
    """[rows, features]. Further axes count as features."""
    targets: Array | None = None
    """Class labels [rows] for CrossEntropy. Otherwise values: [rows, outputs], or [rows] for one output.

    Only what computes the loss needs them, and an Objective only if it takes a second input.
    """
    input_scale: float = 1.0
    """Multiplies the inputs as a batch is gathered, so that pixels can stay one byte each."""
    weights: Array | None = None
    """[rows] of numbers from 0 up. A batch's loss is then the weighted mean of its rows' losses."""
    extras: Sequence[Array] = ()
    """An Objective's function gets the inputs, then the targets, then these: as many as it takes."""

    def __post_init__(self) -> None:
        of_type(self.extras, list | tuple, "extras must be a list or a tuple of arrays")


def stream_handle(stream: Any) -> int:
    """The cudaStream_t of a number, or of a stream of PyTorch, CuPy or cuda.core."""
    for name in ("cuda_stream", "ptr"):
        stream = getattr(stream, name, stream)
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    if not isinstance(stream, int) or stream < 0:
        raise TypeError(f"expected a CUDA stream or its handle, but got {stream!r}")
    return stream


def type_name(array: Any) -> str:
    return str(getattr(array, "dtype", "float32")).removeprefix("torch.")


def converted(array: Any, dtype: str) -> Any:
    """Converts with the array's own library, on its device and its stream."""
    if dtype == "int32" and type_name(array) == "int64":
        array = array.clip(-(2**31), 2**31 - 1)  # A label must not wrap around into the valid range.
    if str(array.dtype).startswith("torch."):
        return array.to(getattr(sys.modules["torch"], dtype))
    with np.errstate(over="ignore"):  # The check for infinities names the row.
        return array.astype(dtype)


def as_numpy(values: Any) -> NDArray[Any]:
    if hasattr(values, "toarray"):
        raise TypeError("a sparse matrix must be made dense first, with toarray()")
    if hasattr(values, "iloc") and np.asarray(values.iloc[:1]).dtype == object:
        with suppress(TypeError):  # A column of objects may hold what only as_floats takes.
            values = values.astype("float64")  # Turns pandas' NA into NaN.
    array = np.asarray(values)
    if array.dtype.kind == "O":
        return as_floats(array)
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise TypeError(f"expected an array of real numbers, but its type is {array.dtype}")
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    if array.dtype.name in ("uint32", "uint64") and array.size > 0:
        return array.astype(np.int64 if array.max() < 2**63 else np.float64)
    is_plain = array.dtype.isnative and array.flags.aligned
    return array if is_plain else array.astype(array.dtype.newbyteorder("="))


def goes_through_numpy(values: Any) -> bool:
    return isinstance(values, np.ndarray) or not hasattr(type(values), "__dlpack__")


def own_device(array: Any) -> Any:
    """A context in which the array's GPU is its library's current one. PyTorch exports from no other."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and isinstance(array, torch.Tensor) and array.is_cuda:
        return torch.cuda.device(array.device)
    if cupy and isinstance(array, cupy.ndarray):
        return cupy.cuda.Device(array.device.id)
    return nullcontext()


def readable(array: Any, kept: tuple[str, ...], whole: str) -> Any:
    name = type_name(array)
    if name.startswith("complex"):
        raise TypeError(f"expected an array of real numbers, but its type is {name}")
    if name not in kept and hasattr(array, "dtype"):
        array = converted(array, whole if name.startswith(("int", "uint", "bool")) else "float32")
    if any(stride < 0 for stride in getattr(array, "strides", None) or ()):
        array = array.copy()
    return array


def borrow(values: Any, kept: tuple[str, ...], whole: str = "float32") -> object:
    """What _core can read. Types in `kept` stay, other integers become `whole`, the rest float32."""
    if goes_through_numpy(values):
        return readable(as_numpy(values), kept, whole)
    with own_device(values):
        array = readable(values, kept, whole)
        # The array's library makes our stream wait for the work that it has queued.
        stream = LEGACY_STREAM if array.__dlpack_device__()[0] in (CUDA, CUDA_MANAGED) else None
        try:
            return array.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:  # A library from before DLPack 1.0.
            return array.__dlpack__(stream=stream)


def borrow_operand(value: Any, operation: str) -> object:
    """What _core.call takes for all but a Var."""
    if isinstance(value, Tensor):
        return value._native
    if isinstance(value, Real):
        return float(value)
    if value is None or isinstance(value, str):
        raise TypeError(f"{operation}: expected a Var, an array or a number, but got {value!r}")
    require_unmasked(value, f"an operand of {operation}")
    return borrow(value, ("float32",))


def borrow_labels(values: Any) -> object:
    """Whole numbers serve in any type, unless the array is another library's: a look might wait for a GPU."""
    labels = as_numpy(values) if goes_through_numpy(values) else values
    if "float" in (name := type_name(labels)):
        if not isinstance(labels, np.ndarray):
            raise TypeError(f"CrossEntropy needs class labels of an integer type, but got {name}")
        if not np.isfinite(labels).all():
            return borrow(labels, FLOATS)  # The check for NaN names the row.
        if (fractions := labels[labels != labels.round()]).size > 0:
            raise TypeError(f"CrossEntropy needs whole numbers as class labels, but got {fractions[0]}")
        labels = labels.astype(np.float64).clip(-(2**31), 2**31 - 1).astype(np.int32)
    return borrow(labels, INTEGERS, "int32")


def moderated(weights: NDArray[Any]) -> NDArray[Any]:
    """Scales huge or tiny weights by a power of two, which changes no weighted mean."""
    exponent = math.frexp(weights.max(initial=0))[1]
    shift = min(max(exponent, -WEIGHT_EXPONENT), WEIGHT_EXPONENT) - exponent
    return np.asarray(np.ldexp(weights.astype(np.float64), shift)) if shift else weights


def borrow_weights(values: Any) -> object:
    return borrow(moderated(as_numpy(values)) if goes_through_numpy(values) else values, FLOATS)


def as_dataset(data: Dataset | Array, targets: Array | None, needs_targets: bool = True) -> Dataset:
    if isinstance(data, Dataset):
        if targets is not None:
            raise TypeError("a Dataset has its own targets, so none may be given beside it")
        if data.targets is None and needs_targets:
            raise TypeError("the loss needs targets, but the Dataset has none")
        return data
    if targets is None and needs_targets:
        raise TypeError("give a Dataset, or both inputs and targets")
    return Dataset(data, targets)


def inputs_and_scale(data: Dataset | Array) -> tuple[Array, float]:
    return (data.inputs, data.input_scale) if isinstance(data, Dataset) else (data, 1.0)


def scale_for(inputs: Array, given: float, trained: float) -> float:
    """The library's rule for inputs without a scale. Most types of integer reach it as floats."""
    if given != 1 or trained % 1 == 0:
        return given
    array = as_numpy(inputs) if goes_through_numpy(inputs) else inputs
    if type_name(array).startswith(("int", "uint")):
        return trained
    if isinstance(array, np.ndarray):
        warn_if_unscaled(array, trained)
    return 1.0


def warn_of_conversions(data: Dataset, has_labels: bool) -> None:
    warn_of_conversion(data.inputs, "the inputs")
    if not has_labels:
        warn_of_conversion(data.targets, "the targets")
    for index, extra in enumerate(data.extras):
        warn_of_conversion(extra, f"extras[{index}]")


def borrow_rows(data: Dataset, scale: float, has_labels: bool, kept: tuple[str, ...] = FLOATS) -> _core.Rows:
    """`kept` are the types in which targets that are not labels are read in place."""
    for name in ("inputs", "targets", "weights"):
        require_unmasked(getattr(data, name), f"the {name}")
    for index, extra in enumerate(data.extras):
        require_unmasked(extra, f"extras[{index}]")
    targets = None
    if data.targets is not None:
        targets = borrow_labels(data.targets) if has_labels else borrow(data.targets, kept)
    return (
        borrow(data.inputs, FLOATS + INTEGERS),
        targets,
        scale,
        None if data.weights is None else borrow_weights(data.weights),
        tuple(borrow(extra, FLOATS + INTEGERS) for extra in data.extras),
    )


def borrow_inputs(inputs: Array, scale: float, output_gradient: Array | None = None) -> _core.Rows:
    require_unmasked(inputs, "the inputs")
    require_unmasked(output_gradient, "the output gradient")
    gradient = None if output_gradient is None else borrow(output_gradient, FLOATS)
    return borrow(inputs, FLOATS + INTEGERS), gradient, scale, None, ()
