"""The MNIST digits."""

import warnings
from dataclasses import dataclass
from pathlib import Path

from hotloop import _core, _files
from hotloop._arrays import Dataset
from hotloop._files import PathLike


@dataclass(frozen=True)
class Mnist:
    """uint8 inputs [rows, 784] with an input_scale of 1/255, and int32 labels, as NumPy arrays."""

    train: Dataset
    test: Dataset
    source: str
    """One of "directory", "cache", "download" and "sample"."""


def load_mnist(directory: PathLike | None = None) -> Mnist:
    """Reads the four IDX files in `directory` or in MNIST_DIR.

    With neither, it takes the first that serves of the cache, a download (which HOTLOOP_OFFLINE=1 forbids)
    and, with a warning, the 5,000 digits that come with hotloop.
    """
    sample = Path(__file__).parent / "share" / "hotloop" / "mnist-sample"
    train, test, source, notice = _core.load_mnist(_files.existing(directory) if directory else "", sample)
    if notice:
        warnings.warn(notice, stacklevel=2)
    return Mnist(train, test, source)
