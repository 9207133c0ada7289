"""Each operation, on arrays and on Vars, against NumPy."""

import copy  # noqa: F401 (an expression uses it)
import math
import operator
from types import SimpleNamespace

import hotloop as hl
import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import CLOSE, assert_gradients, exact, logsumexp, normal
from support import run_python

A, B = normal(5, 6), normal(5, 6, seed=1)
PICKS = np.array([[0, 5], [2, 2], [1, 0], [4, 3], [5, 1]])
MATRIX, ROW, FILTERS = normal(6, 3, seed=2), normal(6, seed=3), normal(2, 1, 2, 2, seed=4)
erf = np.vectorize(math.erf)

NUMPY = SimpleNamespace(
    **{name: getattr(np, name) for name in hl._operations.__all__ if hasattr(np, name)}
    | {name: getattr(oracle, name) for name in ("logsumexp", "conv2d", "max_pool2d", "avg_pool2d")}
    | {
        "erf": erf,
        "pow": np.power,
        "relu": lambda x: np.maximum(x, 0),
        "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
        "gelu": lambda x: x * (1 + erf(x / math.sqrt(2))) / 2,
        "silu": lambda x: x / (1 + np.exp(-x)),
        "softplus": lambda x: np.logaddexp(x, 0),
        "clamp": lambda x, min=None, max=None: np.clip(x, min, max),
        "softmax": lambda x, axis=-1: np.exp(x - logsumexp(x, axis, True)),
        "log_softmax": lambda x, axis=-1: x - logsumexp(x, axis, True),
        "split": lambda x, size: (x[:, :size], x[:, size:]),
        "concat": lambda parts, axis=-1: np.concatenate(parts, axis),
        "gather": lambda x, axis, indices: np.take_along_axis(x, indices.astype(int), axis),
        "one_hot": lambda indices, classes: np.eye(classes)[indices.astype(int)],
        "linear": lambda x, weight, bias=0: x @ weight.T + bias,
        "binary_cross_entropy": lambda x, y: y * np.logaddexp(-x, 0) + (1 - y) * np.logaddexp(x, 0),
        "cross_entropy": lambda x, y: logsumexp(x, 1) - x[np.arange(len(x)), y.astype(int)],
    }
)

# Expressions in a and b of [rows, 6], indices i of [rows, 2], and m, which is hotloop or NUMPY.
UNARY = "exp expm1 square sin cos tanh erf abs sign floor round relu sigmoid gelu silu softplus"
REDUCTIONS = ("sum", "mean", "max", "min", "logsumexp")
FUNCTIONS = [
    *(f"m.{name}(a)" for name in UNARY.split()),
    *(f"m.{name}(abs(a))" for name in ("log", "log1p", "sqrt")),
    *(f"m.{name}(a, b)" for name in ("minimum", "maximum")),
    *(f"m.{name}(m.round(a), m.round(b))" for name in ("equal", "not_equal")),
    *(f"m.{name}(a{rest})" for name in REDUCTIONS for rest in ("", ", 1", ", -1, keepdims=True")),
    "a - m.mean(a, 0)",
    "a - m.max(a, keepdims=True)",
    "m.sum(a.reshape(-1, 2, 3), (1, -1))",
    "m.mean(a.reshape(-1, 2, 3), (1, 2), keepdims=True)",
    "m.pow(abs(a), b)",
    "m.maximum(0.5, a)",
    "m.clamp(a, -0.5, 0.7)",
    "m.clamp(a, min=b)",
    "m.clamp(a, max=0.3)",
    "m.where(a > b, a, 2 * b)",
    "m.softmax(m.where(a < 1, a, -math.inf))",
    "m.argmax(a, 1)",
    "m.log_softmax(a)",
    "m.softmax(a.reshape(-1, 2, 3), 1)",
    "m.concat(m.split(a, 2)[::-1])",
    "m.concat([a.reshape(-1, 2, 3), b.reshape(-1, 2, 3)], axis=1)",
    "m.gather(a, 1, i)",
    "m.one_hot(i[:, 0], 6) * a",
    "m.matmul(a.reshape(-1, 2, 3), b.reshape(-1, 3, 2))",
    "m.linear(a, MATRIX.T)",
    "m.linear(a, MATRIX.T, ROW[:3])",
    "m.conv2d(a.reshape(-1, 1, 2, 3), FILTERS)",
    "m.conv2d(a.reshape(-1, 1, 2, 3), FILTERS, ROW[:2], stride=2, padding=1)",
    "m.max_pool2d(a.reshape(-1, 1, 2, 3), 2)",
    "m.avg_pool2d(a.reshape(-1, 1, 2, 3), 2, stride=1, padding=1)",
    "m.binary_cross_entropy(a, m.sigmoid(b))",
    "m.cross_entropy(a, i[:, 0])",
]
SIGNS = ("+", "-", "*", "/", "<", "<=", ">", ">=")
OPERATORS = [
    *(f"{left} {sign} {right}" for sign in SIGNS for left, right in (("a", "b"), ("a", 2), (0.5, "a"))),
    "-a",
    "+a",
    "abs(a)",
    "a ** 2",
    "a ** 3",
    "2 ** a",
    "abs(a) ** b",
]
OF_VARS = [
    *(f"{left} {sign} {right}" for sign in SIGNS for left, right in (("ROW", "a"), ("a", "ROW"))),
    "np.float32(3) - a * np.int64(2)",
    "a * [1, 2, 3, 4, 5, 6]",
    "m.round(a) == m.round(b)",
    "ROW.round() != m.round(a)",
    "a @ MATRIX",
    "(MATRIX.T @ a.T).T",
    "a.sum(1) + b.mean(axis=1) + a.mean()",
    "a.reshape((a.shape[0], 3, -1))",
    "a[:, 2:5]",
    "a[:, -2:] + b[:, :2] + a[:, 4:100]",
    "a[:, 0] * b[..., np.int64(-1)]",
    "a[..., None] * b[:, None]",
    "a[:] + b[...]",
    "a.reshape(-1, 2, 3)[:, 1, None, 1:]",
    "a.T[3]",
]


def evaluated(expression, m, a, b, i=PICKS):
    return eval(expression, globals() | {"m": m, "a": a, "b": b, "i": i})


def tensor(values, device="cpu"):
    model = hl.Sequential(hl.Linear(values.shape[1], values.shape[0], bias=False))
    model.initialize(0, device=device)
    weight = model.parameters()["0.weight"]
    weight.copy_from(values)
    return weight


def traced(function):
    return hl.Objective([6], function)


@pytest.mark.parametrize("expression", FUNCTIONS)
def test_a_function_of_arrays_has_numpys_value(expression):
    result, expected = evaluated(expression, hl, A, B), evaluated(expression, NUMPY, A, B)
    assert result.shape == expected.shape
    assert_allclose(result, expected, **CLOSE)


@pytest.mark.parametrize("given", [PICKS, PICKS.astype(np.uint8), PICKS.tolist(), PICKS[::-1], PICKS[:0]])
def test_any_array_gives_a_float32_tensor_beside_the_other_operand(given, device):
    result = hl.maximum(given, tensor(np.full((1, 2), 2.5), device))
    assert (type(result), result.numpy().dtype, result.device[:3]) == (hl.Tensor, np.float32, device[:3])
    assert_array_equal(result, np.maximum(given, 2.5))


@pytest.mark.parametrize(
    "expression", [*OPERATORS, "m.exp(a) @ m.linear(MATRIX, MATRIX[:2])", "m.split(a, 2)[1]"]
)
def test_tensors_have_operators(expression, device):
    result = evaluated(expression, hl, tensor(A, device), tensor(B, device))
    assert result.device.startswith(device)
    assert_allclose(result, evaluated(expression, NUMPY, A, B), **CLOSE)


@pytest.mark.parametrize("expression", FUNCTIONS + OPERATORS + OF_VARS)
def test_a_traced_expression_has_numpys_value_and_gradient(expression, device):
    shape = evaluated(expression, NUMPY, A, B).shape
    probe = normal(*shape[1:], seed=5)

    def loss(m, p, q, a, b, i):
        result = evaluated(expression, m, a * p, b * q, i)
        assert result.shape[1:] == shape[1:]
        return result * probe + m.mean(p * q)

    def parameter(name):
        return hl.Module.parameter(name, 6, hl.init.constant(1))

    objective = hl.Objective([6, 6, 2], lambda *parts: loss(hl, parameter("p"), parameter("q"), *parts))
    trainer = hl.Trainer(objective, hl.SGD(), device=device, precision="fp32")
    trainer.backward(hl.Dataset(A, B, extras=[PICKS]))
    assert_gradients(trainer, exact(objective), lambda own: loss(NUMPY, own["p"], own["q"], A, B, PICKS))


@pytest.mark.parametrize("name", ["iadd", "isub", "imul", "itruediv", "ipow"])
@pytest.mark.parametrize("other", [2, tensor(ROW[None]), tensor(B)], ids=["number", "row", "tensor"])
def test_in_place_operators_overwrite_a_parameter(name, other, device):
    weight, update = tensor(abs(A), device), getattr(operator, name)
    assert update(weight, other if other == 2 else tensor(other.numpy(), device)) is weight
    assert_allclose(weight, update(abs(A), np.asarray(other)), **CLOSE)
    with pytest.raises(ValueError, match=r"\[2, 5, 6\]"):
        update(weight, hl.one_hot(tensor(np.zeros((2, 5)), device), 6))


def test_a_tensor_is_equal_to_itself_alone_and_leaves_arrays_to_numpy():
    one, twin = tensor(A), tensor(A)
    assert (one == twin, one != twin, one in [twin, one], len({one, twin, one})) == (False, True, True, 2)
    for result in (
        operator.iadd(one, A),
        one + A,
        A + one,
        one * np.float64(2),
        np.float32(2) * one,
        np.add(one, one),
    ):
        assert isinstance(result, np.ndarray)
        assert_array_equal(result, 2 * A)
    assert_allclose(np.sum(one), A.sum(), **CLOSE)


def test_a_scalar_tensor_is_a_number():
    assert float(hl.max(A)) == A.max()
    assert (bool(hl.max(A) > 0), bool(hl.min(A) > 0), bool(hl.sum(0 * A))) == (True, False, False)
    assert tensor(0 * A)
    with pytest.raises(ValueError, match="ambiguous"):
        bool(tensor(A) > 0)
    with pytest.raises(TypeError, match=r"one element.*\(5, 6\)"):
        float(tensor(A))


def test_importing_all_leaves_the_builtins_alone():
    source = """
        import builtins, hotloop
        from hotloop import *
        print(sorted(name for name in dir(hotloop) if name[0] != "_" and name not in globals()), exp.__name__)
        print([name for name in globals() if name[0] != "_" and hasattr(builtins, name)])
    """
    assert run_python(source) == "['abs', 'max', 'min', 'pow', 'round', 'sum'] exp\n[]\n"


def test_a_var_tells_its_shape():
    seen = []

    def look(x):
        cube = x.reshape(None, 2, 3).transpose(1, 2)
        seen.extend([x.shape, x.width, x.ndim, x.T.shape, cube.shape, repr(x[:, 0]), x in {x}, x == "text"])
        return x

    traced(look)
    assert seen == [(None, 6), 6, 2, (6, None), (None, 3, 2), "Var(shape=(None,))", True, False]


@pytest.mark.parametrize(
    ("expression", "error", "message"),
    [
        ("a if a > 0 else b", TypeError, r"Var\(shape=\(None, 6\)\) .* branch; use hotloop.where"),
        ("max(a, 0)", TypeError, "hotloop.maximum"),
        ("math.exp(a)", TypeError, "become a number"),
        ("int(a)", TypeError, "become a number"),
        ("len(a)", TypeError, "be counted"),
        ("sum(a)", TypeError, "iterated over; use hotloop.sum"),
        ("np.asarray(a)", TypeError, "become an array"),
        ("a * [a, b]", TypeError, "become an array"),
        ("np.exp(a)", TypeError, "'Var' does not support ufuncs"),
        ("operator.setitem(a, 0, 1)", TypeError, "assigned to"),
        ("copy.deepcopy(a)", TypeError, "pickled or copied"),
        ("hl.Var(A)", TypeError, "arrays serve as constants"),
        ("a + None", TypeError, "add: expected a Var, an array or a number, but got None"),
        ("a * 1j", TypeError, "real numbers"),
        ("a * np.ma.masked_less(ROW, 0)", hl.DataError, "an operand of multiply is masked"),
        ("a + a[:, :4]", ValueError, r"add of \[rows, 6\] and \[rows, 4\]"),
        ("a @ MATRIX.T", ValueError, r"matmul of \[rows, 6\] and \[3, 6\]"),
        ("a[:, 0] - a[:, :1]", ValueError, "rows lie on different axes"),
        ("a.reshape(-1, 4)", ValueError, "cannot become"),
        ("a.reshape(-1, 2, 3).T", ValueError, "T needs a matrix"),
        ("a[:, 0].width", ValueError, r"\(None,\) has no width"),
        ("a[0]", IndexError, "is the rows"),
        ("a[1:]", IndexError, "is the rows"),
        ("a[:, 6]", IndexError, "index 6 is out of range for axis 1"),
        ("a[:, 3:3]", IndexError, "is empty"),
        ("a[:, ::2]", IndexError, "step of 1"),
        ("a[:, 0, 0]", IndexError, "too many"),
        ("a[..., ...]", IndexError, "one ellipsis"),
        ("a[a > 0]", TypeError, "got Var; use hotloop.gather"),
        ("a[:, [0, 1]]", TypeError, "got list"),
        ("m.sum(a, 2)", ValueError, "no axis 2"),
        ("m.sum(a, (0, -3))", ValueError, "no axis -3"),
        ("m.sum(a, (1, -1))", ValueError, "twice"),
        ("m.sum(a, 1.5)", TypeError, "sum: axis must be an integer"),
        ("m.max(a, b)", TypeError, "max: axis must be an integer"),
        ("m.softmax(a, 'last')", TypeError, "softmax: the arguments"),
        ("m.clamp(a)", TypeError, "min, max or both"),
        ("m.split(a, 6)", ValueError, "size of 6"),
        ("m.split(a, 1, 0)", ValueError, "rows cannot be split"),
        ("m.split(a, 1, 2)", ValueError, "no axis 2"),
        ("m.concat(a, b)", TypeError, "list or a tuple"),
        ("m.concat([])", ValueError, "at least one part"),
        ("m.normal_like(A)", ValueError, "normal_like: needs a Var"),
        ("m.gradient(a, 2 * a)", ValueError, "not computed from"),
        ("m.laplacian(a, a, 6)", ValueError, "column must be a whole number from 0 to 5"),
    ],
)
def test_a_mistake_is_named_while_the_graph_is_built(expression, error, message):
    with pytest.raises(error, match=message):
        traced(lambda x: evaluated(expression, hl, x, x))


def test_a_var_serves_only_its_own_trace():
    kept = []
    traced(lambda x: kept.append(x) or x)
    with pytest.raises(ValueError, match="only while a Module or an Objective is being traced"):
        hl.exp(kept[0])
    with pytest.raises(ValueError, match="belongs to another"):
        traced(lambda x: x + kept[0])
