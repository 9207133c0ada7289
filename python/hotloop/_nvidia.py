"""Finds cuBLASLt and NVRTC in NVIDIA's pip packages, which PyTorch and JAX also use."""

import importlib.util
from pathlib import Path

from hotloop import _core


def folders() -> list[Path]:
    """Those of CUDA 13, and those of CUDA 12. The libraries' names tell the versions apart."""
    spec = importlib.util.find_spec("nvidia")
    roots = spec.submodule_search_locations if spec else None
    candidates = [
        Path(root, name, "lib") for root in roots or () for name in ("cu13", "cublas", "cuda_nvrtc")
    ]
    return [folder for folder in candidates if folder.is_dir()]


def prefer_pip_libraries() -> None:
    """A process holds one copy of each library, and PyTorch needs it to be that of its own package."""
    _core.prefer_libraries_in([str(folder) for folder in folders()])
