"""The names that the Python snippets of docs/files.md use without defining them."""

# ruff: noqa: F401
import contextlib
import json

import onnxruntime
import pandas

with contextlib.suppress(ModuleNotFoundError):
    from torch import nn

    net = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 1))
