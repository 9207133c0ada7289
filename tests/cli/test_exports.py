"""Other programs read the model files and the exports, and agree with hotloop."""

import json
import math
import subprocess
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from program import FIXTURES, ODD_NAME, ODD_WORDS, QUICK, parse_csv, run, shop_rows, write_csv
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

TOLERANCE = 1e-5


def session_for(model: Path, folder: Path) -> onnxruntime.InferenceSession:
    run("export", model, "--onnx", folder / "m.onnx")
    onnx.checker.check_model(folder / "m.onnx", full_check=True)
    return onnxruntime.InferenceSession(folder / "m.onnx", providers=["CPUExecutionProvider"])


def printed_by_c(model: Path, folder: Path, body: str) -> list[float]:
    """Compile the header as C and as C++, with `body` as main."""
    run("export", model, "--c-header", folder / "m.h", "--prefix", "net")
    source = folder / "main.c"
    source.write_text(f'#include "m.h"\n#include <stdio.h>\nint main(void) {{\n{body}\nreturn 0;\n}}\n')
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"]
    subprocess.run(["c++", "-std=c++11", *strict, "-fsyntax-only", "-x", "c++", source], check=True)
    subprocess.run(["cc", "-std=c99", *strict, source, "-o", folder / "main", "-lm"], check=True)
    return [float(word) for word in subprocess.check_output([folder / "main"]).split()]


def c_string(text: str) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in text.encode()) + '"'


def number_in(cell: str) -> float:
    if "-" in cell[1:]:
        return datetime.fromisoformat(cell).replace(tzinfo=timezone.utc).timestamp()
    return float(cell or "nan")


def test_every_layer(tmp_path: Path) -> None:
    model = FIXTURES / "version1-layers.safetensors"
    expected = json.loads((FIXTURES / "version1-layers.json").read_text())
    inputs = np.array(expected["inputs"], np.float32).reshape(-1, 3)
    (outputs,) = session_for(model, tmp_path).run(["output"], {"input": inputs})
    np.testing.assert_allclose(outputs.ravel(), expected["outputs"], rtol=TOLERANCE)
    body = "".join(
        f"{{ const float x[] = {{{a}f, {b}f, {c}f}}; float y[net_outputs]; net_forward(x, y);"
        ' printf("%.9g %.9g ", y[0], y[1]); }\n'
        for a, b, c in inputs
    )
    np.testing.assert_allclose(printed_by_c(model, tmp_path, body), expected["outputs"], rtol=TOLERANCE)


@pytest.mark.parametrize("target", ["label", "price"])
@pytest.mark.parametrize(
    ("dropped", "ensemble"),
    [("stamp", False), ("2", False), ("size,day,stamp", False), ("stamp", True)],
    ids=["both", "numbers", "categories", "ensemble"],
)
def test_raw_columns(data: Path, tmp_path: Path, target: str, dropped: str, ensemble: bool) -> None:
    model = tmp_path / "model"
    other = "price" if target == "label" else "label"
    options = ("--drop", f"{dropped},{other}", "--numeric-bins", 3, *QUICK)
    command = ("sweep", "--search", "max-categories=1,2,3", "--ensemble", 3) if ensemble else ("train",)
    run(*command, data, "--target", target, "--out", model, *options)
    header, *rows = [*shop_rows(40), ["1e9", "1999-12-31", "never seen", "", "", ""]]
    new = write_csv(tmp_path / "new.csv", [header, *rows])
    lines = parse_csv(run("predict", model, new, *(["--probabilities"] if target == "label" else [])).stdout)[
        1:
    ]
    spread = [float(line.pop(1)) for line in lines if ensemble]
    expected = np.array([line[1:] or line for line in lines], float).ravel()

    session = session_for(model, tmp_path)
    metadata = session.get_modelmeta().custom_metadata_map
    names = {kind: json.loads(metadata[kind]) for kind in ("numbers", "categories")}
    assert names["categories"] == ([] if dropped == "2" else [ODD_NAME])
    numbers = [[number_in(row[header.index(name)]) for name in names["numbers"]] for row in rows]
    categories = [[row[header.index(name)] for name in names["categories"]] for row in rows]
    feeds = {"numbers": np.array(numbers), "categories": np.array(categories, object)}
    answers = session.run(None, {kind: feed for kind, feed in feeds.items() if names[kind]})
    # A spread is a difference of the members' answers, and has the error of those.
    spread_error = TOLERANCE * np.abs(expected).max()
    if ensemble:
        np.testing.assert_allclose(answers.pop(), spread, atol=spread_error)
    np.testing.assert_allclose(answers[-1].ravel(), expected, rtol=TOLERANCE)

    if target == "label":
        assert list(answers[0]) == [line[0].removeprefix("'") for line in lines]
        call = "float p[net_outputs]; const int best = net_predict(n, c, p);\n"
        call += "if (strcmp(net_classes[best], label) != 0) return 1;\n"
        call += 'printf("%.9g %.9g %.9g ", p[0], p[1], p[2]);'
    else:
        call = '(void)label; printf("%.17g ", net_predict(n, c));'
    body = ""
    for own_numbers, own_categories, answer in zip(numbers, categories, answers[0], strict=True):
        n = "".join("NAN, " if math.isnan(x) else f"{x!r}, " for x in own_numbers)
        c = "".join(f"{c_string(word)}, " for word in own_categories)
        body += f"{{ const double n[] = {{{n}0}}; const char *c[] = {{{c}NULL}};\n"
        body += f"const char *label = {c_string(str(answer))};\n{call} }}\n"
    np.testing.assert_allclose(printed_by_c(model, tmp_path, body), expected, rtol=TOLERANCE)
    if ensemble:
        body = body.replace(call, '(void)label; printf("%.17g ", net_spread(n, c));')
        np.testing.assert_allclose(printed_by_c(model, tmp_path, body), spread, atol=spread_error)


@pytest.mark.parametrize("bins", [0, 4])
def test_sentinels_infinities_and_far_values(tmp_path: Path, bins: int) -> None:
    missing = ["-999", "0", "9.9", "-inf", "1900-01-01"]
    rows = [[row[0] or "-999", row[1] or "1900-01-01", row[5]] for row in shop_rows()]
    model, flags = tmp_path / "model", [f"--missing={spelling}" for spelling in missing]
    data = write_csv(tmp_path / "data.csv", rows)
    run("train", data, "--target", "price", "--out", model, "--numeric-bins", bins, *flags, *QUICK)
    sizes = [
        "-999",
        "-999.0",
        "-998",
        "0",
        "-0.0",
        "9.9",
        repr(float(np.float32(9.9))),
        "inf",
        "-inf",
        "1e30",
    ]
    cells = [[size, "2021-03-04"] for size in [*sizes, "-1e300", "", "5"]]
    cells += [["5", day] for day in ("1900-01-01", "1970-01-01", "2999-12-31", "")]
    new = write_csv(tmp_path / "new.csv", [rows[0][:2], *cells])
    expected = np.array(run("predict", model, new).stdout.split()[1:], float)

    session = session_for(model, tmp_path)
    assert json.loads(session.get_modelmeta().custom_metadata_map["dates"]) == ["day"]
    numbers = [[float(size or "nan"), number_in(day)] for size, day in cells]
    np.testing.assert_allclose(session.run(None, {"numbers": np.array(numbers)})[0], expected, rtol=TOLERANCE)
    body = "if (net_number_is_date[0] || !net_number_is_date[1]) return 1;\n"
    for row in numbers:
        n = ", ".join(map(repr, row)).replace("nan", "NAN").replace("inf", "INFINITY")
        body += f'{{ const double n[] = {{{n}}}; printf("%.17g ", net_predict(n, NULL)); }}\n'
    np.testing.assert_allclose(printed_by_c(model, tmp_path, body), expected, rtol=TOLERANCE)


def test_the_means_of_categories(tmp_path: Path) -> None:
    rows = [[f"s{i % 30}", i % 3, i % 30 * 1.5 + i % 3] for i in range(300)]
    data, model = write_csv(tmp_path / "shops.csv", [["shop", "x", "y"], *rows]), tmp_path / "m"
    flags = "--target y --max-categories 4 --category-means --hidden 8 --epochs 5 --trials 4 --ensemble 3"
    run("auto", data, "--out", model, *flags.split())
    shops = ["s0", "s17", "s29", "new", ""]
    asked = write_csv(tmp_path / "new.csv", [["shop", "x"], *([shop, 1] for shop in shops)])
    result = run("predict", model, asked)
    assert "in 1 of 5 rows" in result.stderr
    expected = [float(row[0]) for row in parse_csv(result.stdout)[1:]]
    assert len(set(expected)) == 4
    inputs = {"numbers": np.ones((5, 1)), "categories": np.array(shops, object)[:, None]}
    (answers,) = session_for(model, tmp_path).run(["prediction"], inputs)
    np.testing.assert_allclose(answers, expected, rtol=TOLERANCE)
    body = "".join(
        f'{{ const double x[] = {{1}}; const char *s[] = {{"{shop}"}};'
        ' printf("%.9g ", net_predict(x, s)); }\n'
        for shop in shops
    )
    np.testing.assert_allclose(printed_by_c(model, tmp_path, body), expected, rtol=TOLERANCE)


def test_safetensors_reads_a_model_and_may_write_it_anew(model: Path, data: Path) -> None:
    tensors = load_file(model)
    assert tensors["0.weight"].shape[0] == 24
    assert tensors[max(tensors)].shape == (len(ODD_WORDS), 24)
    with safe_open(model, "numpy") as file:
        metadata = file.metadata()
    assert metadata["hotloop.format_version"] == "2"
    before = run("predict", model, data).stdout
    save_file(tensors, model, metadata)
    assert run("predict", model, data).stdout == before

    save_file(tensors, model, metadata | {"hotloop.format_version": "3"})
    assert "newer" in run("predict", model, data, code=3).stderr
    save_file(tensors | {"0.bias": tensors["0.bias"] + 1}, model, metadata)
    assert "checksum" in run("predict", model, data, code=3).stderr
