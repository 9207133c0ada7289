"""What leaves hotloop gives the answers that it gave inside."""

import json
import pickle
import re
import subprocess
from datetime import datetime, timedelta
from pathlib import Path

import hotloop as hl
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import blobs, classifier

X, Y = blobs()
PIXELS = (X * 16 + 100).astype(np.uint8)
DATA = hl.Dataset(PIXELS, Y, input_scale=1 / 255)


@pytest.fixture
def trainer():
    trainer = classifier()
    trainer.fit(DATA, epochs=3)
    return trainer


@pytest.mark.filterwarnings("error")
def test_files_and_pickles_keep_the_input_scale(trainer, tmp_path):
    expected = trainer.predict(DATA).numpy()
    trainer.model.save(tmp_path / "model")
    loaded = hl.Sequential.load(tmp_path / "model")
    copies = [pickle.loads(pickle.dumps(own)) for own in (trainer.model, loaded, trainer)]
    for model in (loaded, copies[0], copies[1], copies[2].model):
        user = hl.Trainer(model, hl.CrossEntropy(), hl.SGD(), device="cpu")
        for inputs in (PIXELS, PIXELS.astype(int), PIXELS.tolist(), pd.DataFrame(PIXELS), DATA, PIXELS / 255):
            assert_allclose(user.predict(inputs), expected, atol=1e-5)
            assert_allclose(user.forward(inputs), expected, atol=1e-5)
        assert user.evaluate(PIXELS.astype(int), Y) == trainer.evaluate(DATA)
    with pytest.warns(UserWarning, match="floats count as scaled already"):
        trainer.predict(PIXELS.astype(float))
    fresh = classifier()
    assert fresh.fit(DATA, validation=(PIXELS.astype(int), Y)).epochs[0].validation == fresh.evaluate(DATA)


def test_training_on_scaled_floats_keeps_the_scale(trainer):
    trainer.step(PIXELS[:8] / 255, Y[:8])
    result = trainer.fit(PIXELS / 255, Y, validation=(PIXELS.astype(int), Y))
    assert trainer.model.input_scale == np.float32(1 / 255)
    assert result.epochs[0].validation == trainer.evaluate(DATA)


def test_exports_take_raw_and_scaled_inputs(trainer, tmp_path):
    expected, raw = trainer.predict(DATA).numpy(), PIXELS.astype(np.float32)
    trainer.model.export_onnx(tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    assert [own.name for own in session.get_inputs()] == ["input"]
    assert float(session.get_modelmeta().custom_metadata_map["input_scale"]) == np.float32(1 / 255)
    for feeds in ({"input": raw, "raw": np.array(True)}, {"input": raw / 255}):
        assert_allclose(session.run(None, feeds)[0], expected, atol=1e-5)

    trainer.model.export_c_header(tmp_path / "m.h")
    calls = "".join(
        f"{{ const float x[] = {{{', '.join(map(str, row))}}}; float y[3]; model_{name}(x, y);"
        ' printf("%.9g %.9g %.9g ", y[0], y[1], y[2]); }'
        for name, row in (("predict", raw[0]), ("forward", raw[0] / 255))
    )
    (tmp_path / "main.c").write_text(f'#include "m.h"\n#include <stdio.h>\nint main(void) {{ {calls} }}\n')
    subprocess.run(["cc", "main.c", "-lm"], cwd=tmp_path, check=True)
    printed = np.array(subprocess.check_output([tmp_path / "a.out"]).split(), float)
    assert_allclose(printed.reshape(2, 3), expected[[0, 0]], atol=1e-5)


@pytest.mark.parametrize("order", ["auto", "dmy"])
def test_the_manuals_recipe_serves_dates(tmp_path, monkeypatch, order):
    monkeypatch.chdir(tmp_path)
    formats = ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S+02:00", "%d/%m/%Y", "%d.%m.%Y %H:%M"]
    formats += ["%m/%d/%Y"] if order == "auto" else []
    start = datetime(2020, 1, 2)
    columns = {
        f"date{index}": [f"{start + timedelta(hours=i * (41 + index) % 9001):{own}}" for i in range(300)]
        for index, own in enumerate(formats)
    }
    columns["born"] = [f"{1 + i % 28:02}/06/{40 + i % 60}" for i in range(300)]
    columns["zoned"] = [f"{cell} 10:00:00 +0100" for cell in columns["born"]]
    columns["early"] = [f"{1 + i % 12:02}.{1 + i // 25:02}.2024" for i in range(300)]
    frame = pd.DataFrame(columns | {"size": X[:, 0], "colour": np.array(["EU", "NA"])[Y % 2], "species": Y})
    frame.iloc[5::17, :-1] = None
    frame.to_csv("penguins.csv", index=False)
    reading = hl.ReadOptions(date_order=order, not_missing=["NA"])
    model = hl.train_table(
        "penguins.csv", "species", reading=reading, epochs=5, hidden=[8], device="cpu"
    ).model
    model.export_onnx("penguins.onnx")

    manual = (Path(__file__).parents[2] / "docs" / "files.md").read_text()
    scope = {"json": json, "onnxruntime": onnxruntime, "pandas": pd}
    exec(re.search(r"```python\n(session = .*?)```", manual, re.DOTALL)[1], scope)
    assert scope["names"]["dates"] == list(columns)
    assert_allclose(scope["probabilities"], model.predict_proba("penguins.csv", device="cpu"), atol=1e-5)
