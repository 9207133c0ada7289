"""NumPy in float64, against which traced models are judged."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

# Some dozens of roundings in float32, of values near 1.
CLOSE = {"rtol": 2e-5, "atol": 2e-6}


def normal(*shape, seed=0):
    """Values that float32 holds exactly."""
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32).astype(np.float64)


def exact(owner):
    return {name: value.numpy().astype(np.float64) for name, value in owner.parameters().items()}


def differences(function, at, step=1e-6):
    """The gradient of a function of an array, by central differences."""
    moves = step * np.eye(at.size).reshape(at.size, *at.shape)
    return np.reshape([(function(at + move) - function(at - move)) / (2 * step) for move in moves], at.shape)


def assert_gradients(trainer, weights, loss, step=1e-6):
    """After one `backward`. `loss` takes weights by name, and gives what is averaged."""
    assert_allclose(trainer.last_loss(), np.mean(loss(weights)), **CLOSE)
    assert trainer.gradients()
    for name, gradient in trainer.gradients().items():
        expected = differences(lambda at, name=name: np.mean(loss(weights | {name: at})), weights[name], step)
        assert_allclose(gradient, expected, **CLOSE, err_msg=name)


def dense(x, weights, prefix):
    return x @ weights[f"{prefix}.weight"].T + weights[f"{prefix}.bias"]


def logsumexp(x, axis=None, keepdims=False):
    return np.log(np.exp(x).sum(axis, keepdims=keepdims))


def windows(images, size, stride, padding, fill=0.0):
    """[count, channels, height, width, size, size]."""
    padded = np.pad(images, [(0, 0), (0, 0), (padding, padding), (padding, padding)], constant_values=fill)
    return sliding_window_view(padded, (size, size), axis=(2, 3))[:, :, ::stride, ::stride]


def conv2d(images, weight, bias=None, stride=1, padding=0):
    result = np.einsum("nchwij,fcij->nfhw", windows(images, weight.shape[-1], stride, padding), weight)
    return result if bias is None else result + bias[:, None, None]


def max_pool2d(images, size, stride=None, padding=0):
    return windows(images, size, stride or size, padding, -np.inf).max(axis=(4, 5))


def avg_pool2d(images, size, stride=None, padding=0):
    return windows(images, size, stride or size, padding).mean(axis=(4, 5))
