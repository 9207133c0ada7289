"""The exports of traced layers agree with the engine, or are refused. traced_models.cpp has the models."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from program import PROGRAM, run
from safetensors.numpy import load_file
from test_exports import TOLERANCE, session_for

ROWS = 5
NAME = 'Odd*/@"name'
SERVED = [
    *("unary", "near_zero", "not_finite", "binary", "comparisons", "activations", "broadcasts"),
    *("identity", "constant", "noise_in_training"),
    *("layout", "reductions", "indices", "bad_indices", "products", "shared", "attention", "infinite_mask"),
    *("gradient", "jacobian", "laplacian", "image_derivatives", "conv_net", "deep"),
    *(f"tangle{seed}" for seed in range(8)),
]
MIXING_ROWS = ["mean_of_rows", "rows_last", "rows_by_rows", "picked_rows", "parameter_gradients"]
REFUSED = {
    "noise": "draws random numbers",
    "noise_in_evaluation": "draws random numbers",
    "image_gradient": "has a gradient taken through a convolution or a pooling",
}

MAIN = """#include "m.h"
#include <stdio.h>
int main(void) {
  float x[model_inputs], y[model_outputs];
  while (fread(x, sizeof x, 1, stdin) == 1) {
    model_forward(x, y);
    fwrite(y, sizeof y, 1, stdout);
  }
  return 0;
}
"""


@pytest.fixture(scope="module")
def models(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("traced")
    subprocess.run([PROGRAM.with_name("hotloop-traced-models"), folder], check=True)
    return folder


def rows_in(path: Path) -> np.ndarray:
    return np.fromfile(path, np.float32).reshape(ROWS, -1)


def assert_agree(outputs: np.ndarray, expected: np.ndarray) -> None:
    np.testing.assert_allclose(outputs, expected, rtol=TOLERANCE, atol=TOLERANCE, strict=True)


def test_every_model_is_tested_and_has_numbers_to_compare(models: Path) -> None:
    assert sorted(path.name for path in models.iterdir()) == sorted([*SERVED, *MIXING_ROWS, *REFUSED])
    for name in SERVED + MIXING_ROWS:
        outputs = rows_in(models / name / "outputs")
        assert np.isfinite(outputs).all() == (name not in ("not_finite", "bad_indices")), name
        assert np.abs(outputs[np.isfinite(outputs)]).max() > 1000 * TOLERANCE, name


@pytest.mark.parametrize("name", SERVED + MIXING_ROWS)
def test_onnx(models: Path, tmp_path: Path, name: str) -> None:
    session = session_for(models / name / "model", tmp_path)
    inputs, expected = rows_in(models / name / "inputs"), rows_in(models / name / "outputs")
    for rows in (ROWS, 1, 2) if name in SERVED else (ROWS,):
        assert_agree(session.run(["output"], {"input": inputs[:rows]})[0], expected[:rows])


@pytest.mark.parametrize("name", SERVED)
def test_c(models: Path, tmp_path: Path, name: str) -> None:
    run("export", models / name / "model", "--c-header", tmp_path / "m.h")
    (tmp_path / "main.c").write_text(MAIN)
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror", "main.c"]
    subprocess.run(["c++", "-std=c++11", "-fsyntax-only", "-x", "c++", *strict], cwd=tmp_path, check=True)
    trapping = ["-fsanitize=undefined,float-cast-overflow", "-fsanitize-undefined-trap-on-error"]
    for flags in (["-O2"], trapping):  # The second stops at a read out of bounds.
        subprocess.run(["cc", "-std=c99", *flags, *strict, "-o", "main", "-lm"], cwd=tmp_path, check=True)
        printed = subprocess.check_output([tmp_path / "main"], input=(models / name / "inputs").read_bytes())
        assert_agree(np.frombuffer(printed, np.float32).reshape(ROWS, -1), rows_in(models / name / "outputs"))


@pytest.mark.parametrize(
    ("name", "option", "reason"),
    [(name, "--c-header", "mixes the rows") for name in MIXING_ROWS]
    + [(name, option, reason) for name, reason in REFUSED.items() for option in ("--onnx", "--c-header")],
)
def test_refusals_name_the_layer(models: Path, tmp_path: Path, name: str, option: str, reason: str) -> None:
    assert f"{NAME} {reason}" in run("export", models / name / "model", option, tmp_path / "m", code=2).stderr
    assert not list(tmp_path.iterdir())


def test_a_parameter_that_is_read_twice_is_stored_once(models: Path, tmp_path: Path) -> None:
    model = models / "shared" / "model"
    run("export", model, "--onnx", tmp_path / "m.onnx", "--c-header", tmp_path / "m.h")
    assert sorted(tensor.size for tensor in load_file(model).values()) == [50, 50, 50, 50, 300]
    stored = [50, 50, 300]  # A BatchNorm comes to a factor and a shift.
    sizes = [np.prod(tensor.dims) for tensor in onnx.load(tmp_path / "m.onnx").graph.initializer]
    assert sorted(size for size in sizes if size > 2) == stored
    arrays = (tmp_path / "m.h").read_text().split("[] = {")[1:]
    assert sorted(array.split("}")[0].count(",") for array in arrays) == stored


def test_elementwise_steps_share_a_loop_and_buffers_serve_again(tmp_path: Path, models: Path) -> None:
    run("export", models / "deep" / "model", "--c-header", tmp_path / "m.h")
    forward = (tmp_path / "m.h").read_text().split("void model_forward")[1].split("memmove")[0]
    assert forward.count("for (") == 5  # Four activations and a BatchNorm.
    assert forward.count("  float x") == 2
