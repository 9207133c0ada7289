"""What a user of the installed package runs, with nothing but NumPy. It fails unless the models learn."""

import sys
from pathlib import Path

import hotloop as hl
import numpy as np

package = Path(hl.__file__).parent
assert package.is_relative_to(sys.prefix)
assert all((package / name).is_file() for name in ("py.typed", "_core.pyi"))
assert {"libutf8proc-dev", "nanobind"} <= {path.name for path in package.glob("share/hotloop/licenses/*")}

digits = hl.load_mnist()
trainer = hl.Trainer(hl.Sequential(hl.Linear(784, 10)), hl.CrossEntropy(), hl.Adam(1e-2))
trainer.fit(digits.train, epochs=5)
assert digits.source == "sample"
assert trainer.evaluate(digits.test).accuracy > 0.8

x = np.random.default_rng(0).normal(size=(500, 4))
assert hl.MLPRegressor(random_state=0).fit(x, x.sum(axis=1)).score(x, x.sum(axis=1)) > 0.9

try:
    hl.Sequential(hl.Linear(1, 1)).initialize(0, device="cuda:99")
except hl.DeviceError as error:
    has_cuda = "no CUDA support" not in str(error)
assert has_cuda == (sys.argv[1] == "cuda")
