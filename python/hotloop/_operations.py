"""The operations that serve both Vars and arrays, by PyTorch's definitions. docs/operations.md lists them.

With a Var among its operands, an operation is traced and gives a Var. Otherwise it runs at once, on the GPU
if an operand is there, and gives a float32 Tensor. Operands broadcast as in NumPy.
"""

# Which of the two `call` gives is known only from the operands.
# mypy: warn-return-any=False

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeVar

from hotloop._arrays import Tensor
from hotloop._checks import listed, of_type
from hotloop._var import Axes, Var, call, reduced

if TYPE_CHECKING:
    from hotloop._arrays import Array

__all__ = [
    "abs", "argmax", "avg_pool2d", "binary_cross_entropy", "clamp", "concat", "conv2d", "cos",
    "cross_entropy", "derivative", "equal", "erf", "exp", "expm1", "floor", "gather", "gelu", "gradient",
    "is_training", "jacobian", "laplacian", "linear", "log", "log1p", "log_softmax", "logsumexp", "matmul",
    "max", "max_pool2d", "maximum", "mean", "min", "minimum", "normal_like", "not_equal", "one_hot", "pow",
    "relu", "round", "sigmoid", "sign", "silu", "sin", "softmax", "softplus", "split", "sqrt", "square",
    "stop_gradient", "sum", "tanh", "uniform_like", "where",
]  # fmt: skip

V = TypeVar("V", Tensor, Var)


# Functions of each element.


def exp(x: V | Array) -> V:
    """e to the power of each element."""
    return call("exp", [x])


def expm1(x: V | Array) -> V:
    """exp(x) - 1, accurate near 0."""
    return call("expm1", [x])


def log(x: V | Array) -> V:
    """The natural logarithm."""
    return call("log", [x])


def log1p(x: V | Array) -> V:
    """log(1 + x), accurate near 0."""
    return call("log1p", [x])


def sqrt(x: V | Array) -> V:
    """The square root."""
    return call("sqrt", [x])


def square(x: V | Array) -> V:
    """x * x."""
    return call("square", [x])


def sin(x: V | Array) -> V:
    """The sine."""
    return call("sin", [x])


def cos(x: V | Array) -> V:
    """The cosine."""
    return call("cos", [x])


def tanh(x: V | Array) -> V:
    """The hyperbolic tangent."""
    return call("tanh", [x])


def erf(x: V | Array) -> V:
    """The error function."""
    return call("erf", [x])


def abs(x: V | Array) -> V:
    """The magnitude."""
    return call("abs", [x])


def sign(x: V | Array) -> V:
    """-1, 0 or 1."""
    return call("sign", [x])


def floor(x: V | Array) -> V:
    """Rounds down."""
    return call("floor", [x])


def round(x: V | Array) -> V:
    """To the nearest whole number. Halves go to the even neighbour."""
    return call("round", [x])


def relu(x: V | Array) -> V:
    """max(x, 0)."""
    return call("relu", [x])


def sigmoid(x: V | Array) -> V:
    """1 / (1 + exp(-x))."""
    return call("sigmoid", [x])


def gelu(x: V | Array) -> V:
    """The exact form of GELU, with erf."""
    return call("gelu", [x])


def silu(x: V | Array) -> V:
    """x * sigmoid(x)."""
    return call("silu", [x])


def softplus(x: V | Array) -> V:
    """log(1 + exp(x))."""
    return call("softplus", [x])


def pow(a: V | Array, b: V | Array) -> V:
    """a to the power of b."""
    return call("pow", [a, b])


def minimum(a: V | Array, b: V | Array) -> V:
    """The smaller of each pair."""
    return call("minimum", [a, b])


def maximum(a: V | Array, b: V | Array) -> V:
    """The larger of each pair."""
    return call("maximum", [a, b])


def equal(a: V | Array, b: V | Array) -> V:
    """1 where they are equal, and 0 elsewhere."""
    return call("equal", [a, b])


def not_equal(a: V | Array, b: V | Array) -> V:
    """1 where they differ, and 0 elsewhere."""
    return call("not_equal", [a, b])


def clamp(x: V | Array, min: V | Array | None = None, max: V | Array | None = None) -> V:
    """Brings each element within the bounds that are given."""
    if min is None and max is None:
        raise TypeError("clamp: needs min, max or both")
    return call("clamp", [x, -math.inf if min is None else min, math.inf if max is None else max])


def where(condition: V | Array, then: V | Array, otherwise: V | Array) -> V:
    """`then` where the condition is not 0."""
    return call("where", [condition, then, otherwise])


# Along axes.


def sum(x: V | Array, axis: Axes = None, *, keepdims: bool = False) -> V:
    """The sum along the axes, or of all elements."""
    return reduced("sum", x, axis, keepdims)


def mean(x: V | Array, axis: Axes = None, *, keepdims: bool = False) -> V:
    """The mean along the axes, or of all elements."""
    return reduced("mean", x, axis, keepdims)


def max(x: V | Array, axis: Axes = None, *, keepdims: bool = False) -> V:
    """The largest along the axes, or of all elements."""
    return reduced("max", x, axis, keepdims)


def min(x: V | Array, axis: Axes = None, *, keepdims: bool = False) -> V:
    """The smallest along the axes, or of all elements."""
    return reduced("min", x, axis, keepdims)


def logsumexp(x: V | Array, axis: Axes = None, *, keepdims: bool = False) -> V:
    """log(sum(exp(x))), without overflow."""
    return reduced("logsumexp", x, axis, keepdims)


def argmax(x: V | Array, axis: int) -> V:
    """The index of the first maximum along the axis, as a float."""
    return call("argmax", [x], [axis])


def softmax(x: V | Array, axis: int = -1) -> V:
    """exp(x), scaled to a sum of 1 along the axis."""
    return call("softmax", [x], [axis])


def log_softmax(x: V | Array, axis: int = -1) -> V:
    """The logarithm of softmax."""
    return call("log_softmax", [x], [axis])


# Taking apart and putting together. Indices are whole numbers from 0, in any type; another gives NaN.


def split(x: V | Array, size: int, axis: int = -1) -> tuple[V, V]:
    """The first `size` along an axis, and the rest. Those of a Tensor are views."""
    whole: Any = x if isinstance(x, Var | Tensor) else call("multiply", [x, 1.0])
    shape = whole.shape
    if not -len(shape) <= of_type(axis, Integral, "split: axis must be an integer") < len(shape):
        raise ValueError(f"split: {shape} has no axis {axis}")
    if shape[axis] is None:
        raise ValueError("split: the rows cannot be split")
    if not 0 < of_type(size, Integral, "split: size must be an integer") < shape[axis]:
        raise ValueError(f"split: a size of {size} does not part axis {axis} of {shape} in two")

    def part(*bounds: int) -> Any:
        is_traced = isinstance(whole, Var)
        return call("slice", [whole], bounds) if is_traced else Tensor(whole._native.part(*bounds))

    return part(axis, 0, size), part(axis, size, shape[axis])


def concat(parts: Sequence[V | Array], axis: int = -1) -> V:
    """Joins along an axis, by default the last."""
    if len(of_type(parts, Sequence, "concat: the parts must be in a list or a tuple")) == 0:
        raise ValueError("concat: needs at least one part")
    return call("concat", parts, [axis])


def gather(x: V | Array, axis: int, indices: V | Array) -> V:
    """Picks along an axis. The result has the shape of the indices, which is x's on the other axes."""
    return call("gather", [x, indices], [axis])


def one_hot(indices: V | Array, classes: int) -> V:
    """Adds a last axis of that length, with a 1 at each index."""
    return call("one_hot", [indices], [classes])


# Products. Images are [count, channels, height, width].


def matmul(a: V | Array, b: V | Array) -> V:
    """[..., m, k] times [..., k, n], where the axes before the last two broadcast."""
    return call("matmul", [a, b])


def linear(x: V | Array, weight: V | Array, bias: V | Array | None = None) -> V:
    """x @ weight.T + bias, as in a Linear."""
    return call("linear", [x, weight] if bias is None else [x, weight, bias])


def conv2d(
    images: V | Array, weight: V | Array, bias: V | Array | None = None, stride: int = 1, padding: int = 0
) -> V:
    """The weight is [filters, channels, height, width], and the bias [filters]."""
    return call("conv2d", [images, weight] if bias is None else [images, weight, bias], [stride, padding])


def max_pool2d(images: V | Array, size: int, stride: int | None = None, padding: int = 0) -> V:
    """The largest in each window. The stride is the size, unless given."""
    return call("max_pool2d", [images], [size, 0 if stride is None else stride, padding])


def avg_pool2d(images: V | Array, size: int, stride: int | None = None, padding: int = 0) -> V:
    """The mean of each window, where the padding counts as zeros. The stride is the size, unless given."""
    return call("avg_pool2d", [images], [size, 0 if stride is None else stride, padding])


# Losses, on logits. They take no mean.


def binary_cross_entropy(logits: V | Array, targets: V | Array) -> V:
    """For each element, with targets from 0 to 1."""
    return call("binary_cross_entropy", [logits, targets])


def cross_entropy(logits: V | Array, labels: V | Array) -> V:
    """Drops the last axis, of which each label is an index."""
    return call("cross_entropy", [logits, labels])


# The rest have a meaning in a graph alone.


def stop_gradient(x: Var) -> Var:
    """The same value, which counts as a constant for every derivative."""
    return call("stop_gradient", [x])


def is_training(x: Var) -> Var:
    """A scalar: 1 in training, and 0 while evaluating or predicting. `x` is any value of the graph."""
    return call("is_training", [x])


def normal_like(x: Var) -> Var:
    """Standard normal numbers, new in each step, which follow from the trainer's seed."""
    return call("normal_like", [x])


def uniform_like(x: Var) -> Var:
    """Numbers in [0, 1), new in each step, which follow from the trainer's seed."""
    return call("uniform_like", [x])


# Derivatives of y by a value x that it was computed from. They can be trained on. For all but `gradient`,
# x is [rows, n], and each row of y depends on that row of x alone.


def gradient(y: Var, x: Var) -> Var:
    """That of the sum of y, in the shape of x."""
    return call("gradient", [y, x])


def jacobian(y: Var, x: Var) -> Var:
    """[rows, m, n], for a y of [rows, m]."""
    return call("jacobian", [y, x])


def derivative(y: Var, x: Var, columns: int | Sequence[int]) -> Var:
    """By each of those columns of x in turn, in the shape of y: (0, 1) is a mixed second derivative."""
    return call("derivative", [y, x], listed(columns))


def laplacian(y: Var, x: Var, columns: int | Sequence[int] = ()) -> Var:
    """The sum of the second derivatives by those columns of x, or by all, in the shape of y."""
    return call("laplacian", [y, x], listed(columns))
