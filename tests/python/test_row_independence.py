"""On generated tables, a row's answer is the same in any order and company, and from every source."""

import json
import math
import subprocess
import sys
import unicodedata

import hotloop as hl
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS = 1200  # Numbers are stored in blocks of 512.
SENTINEL = -999
WORDS = [
    "Orléans",
    unicodedata.normalize("NFD", "Orléans"),
    "1",
    "1.0",
    "2.0",
    "TRUE",
    "true",
    "NA",
    "?",
    "-999",
    "b",
]


def generated(random):
    """Each type of column, with ties, gaps and several spellings, sorted by the target."""
    days = pd.Timestamp("1950-01-01") + pd.to_timedelta(random.integers(0, 15_000, ROWS), unit="D")
    frame = pd.DataFrame(
        {
            "tenths": random.choice([0.1, 0.2, 0.3, 0.1 + 0.2, float(np.float32(0.2))], ROWS),
            "noise": random.normal(size=ROWS) * 10.0 ** random.integers(-6, 6),
            "cents": random.lognormal(size=ROWS).round(2),
            "place": (48.85 + random.normal(size=ROWS) * 1e-4).round(7),
            "stamp": 1_700_000_000 + random.integers(0, 500, ROWS),
            "count": random.choice([0, 0, 0, 1, 7, SENTINEL], ROWS),
            "word": random.choice(WORDS, ROWS),
            "day": days,
        }
    )
    frame = frame.mask(random.random(frame.shape) < 0.03)
    return frame.assign(y=np.sort(random.normal(size=ROWS)))


def from_onnx(model, frame, folder):
    model.export_onnx(folder / "m.onnx")
    session = onnxruntime.InferenceSession(folder / "m.onnx", providers=["CPUExecutionProvider"])
    names = session.get_modelmeta().custom_metadata_map
    frame = frame.assign(day=(frame["day"] - pd.Timestamp(0)).dt.total_seconds())
    feeds = {
        "numbers": frame[json.loads(names["numbers"])].to_numpy(float),
        "categories": frame[json.loads(names["categories"])].fillna("").to_numpy(object),
    }
    return session.run(["prediction"], feeds)[0], feeds


def from_c(model, feeds, folder):
    model.export_c_header(folder / "m.h")
    numbers = "},{".join(
        ",".join("NAN" if math.isnan(x) else x.hex() for x in row) for row in feeds["numbers"].tolist()
    )
    words = '"},{"'.join(
        "".join(f"\\{byte:03o}" for byte in word.encode()) for (word,) in feeds["categories"]
    )
    (folder / "main.c").write_text(f"""#include "m.h"
        #include <stdio.h>
        static const double n[][model_numbers] = {{{{{numbers}}}}};
        static const char *c[][1] = {{{{"{words}"}}}};
        int main(void) {{
          for (int i = 0; i < {ROWS}; ++i) printf("%.17g\\n", model_predict(n[i], c[i]));
        }}""")
    subprocess.run(["cc", folder / "main.c", "-o", folder / "main", "-lm"], check=True)
    return np.array(subprocess.check_output([folder / "main"]).split(), float)


@pytest.mark.parametrize("seed", range(4))
def test_a_rows_answer_depends_on_that_row_alone(seed, device, tmp_path):
    random = np.random.default_rng(seed)
    frame, file = generated(random), tmp_path / "rows.csv"
    saving = [{}, {"sep": ";", "decimal": ",", "date_format": "%d/%m/%y"}][seed % 2]

    def saved(rows):
        rows.to_csv(file, index=False, **saving)
        return file

    reading = hl.ReadOptions(missing=[str(SENTINEL)])
    training = {"hidden": [16], "epochs": 10, "numeric_bins": 16, "device": device, "reading": reading}
    model = hl.train_table(saved(frame) if seed != 2 else frame, "y", **training).model
    assert len(model.columns) == 8
    expected = model.predict(frame, device=device)
    assert expected.std() > 0.01

    prefixes = [np.arange(count) for count in (400, 512, 700)]
    singles = random.integers(0, ROWS, (15, 1))
    for rows in [np.arange(ROWS), random.permutation(ROWS), *prefixes, *singles]:
        for table in (frame.iloc[rows], saved(frame.iloc[rows])):
            assert_allclose(model.predict(table, device=device), expected[rows], atol=1e-5)

    model.save(tmp_path / "m")
    program = [sys.executable, "-m", "hotloop", "predict", tmp_path / "m", "-", "--device", device]
    printed = subprocess.run(program, input=saved(frame).read_bytes(), capture_output=True, check=True).stdout
    assert_allclose(np.array(printed.split()[1:], float), expected, atol=1e-5)
    answers, feeds = from_onnx(model, frame, tmp_path)
    assert_allclose(answers, expected, atol=1e-5)
    assert_allclose(from_c(model, feeds, tmp_path), expected, atol=1e-5)


def test_noise_sorted_by_its_label_validates_at_chance(device):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "noise": random.normal(size=1000),
            "tenths": random.choice([0.1, 0.2, 0.3], 1000),
            "y": np.arange(1000) // 500,
        }
    )
    training = hl.train_table(frame, "y", hidden=[32], epochs=30, validation=0.3, device=device)
    assert training.validation.accuracy == pytest.approx(0.5, abs=0.1)
