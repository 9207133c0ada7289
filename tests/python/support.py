"""Small problems, and what a test needs of the machine."""

import importlib
import os
import subprocess
import sys
import textwrap

import hotloop as hl
import numpy as np
import pytest


def missing(reason):
    if os.environ.get("HOTLOOP_REQUIRE_GPU") == "1":
        pytest.fail(f"HOTLOOP_REQUIRE_GPU=1, but {reason}")
    pytest.skip(reason)


def need_gpu():
    if hl.gpu_count() == 0:
        missing("there is no GPU")


def need(name):
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        return missing(f"{name} is not installed")


def blobs(rows=300, features=8, classes=3, seed=0):
    """Well separated. The values are sixteenths below 8, which bf16 holds exactly."""
    generator = np.random.default_rng(seed)
    labels = np.arange(rows) % classes
    inputs = 3 * np.eye(classes, features)[labels] + generator.normal(0, 0.5, (rows, features))
    return (np.round(inputs * 16) / 16).astype(np.float32), labels.astype(np.int32)


def network(outputs=3):
    return hl.Sequential(hl.Linear(8, 32), hl.ReLU(), hl.Linear(32, outputs))


def classifier(device="cpu", **options):
    return hl.Trainer(network(), hl.CrossEntropy(), hl.Adam(1e-2), device=device, **{"batch": 64} | options)


def weights_of(model):
    return np.concatenate([value.numpy().ravel() for value in model.parameters().values()])


def run_python(source, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
