from pathlib import Path

import pytest
from program import QUICK, run, shop_rows, write_csv


@pytest.fixture
def data(tmp_path: Path) -> Path:
    return write_csv(tmp_path / "shop.csv", shop_rows())


@pytest.fixture
def model(data: Path) -> Path:
    path = data.with_name("model.safetensors")
    run("train", data, "--target", "label", "--drop", "price", "--out", path, *QUICK)
    return path
