import inspect

import hotloop as hl
import pytest
from support import run_python


def test_importing_and_training_on_the_cpu_load_nothing_heavy():
    source = """
        import sys
        import hotloop as hl
        hl.Trainer(hl.Sequential(hl.Linear(1, 1)), hl.MSE(), hl.SGD(), device="cpu").fit([[1.0]], [1.0])
        maps = open("/proc/self/maps").read()
        print([name for name in ("sklearn", "pandas", "torch", "scipy") if name in sys.modules],
              [name for name in ("libcuda.", "libcublas", "libnvrtc.") if name in maps])
    """
    assert run_python(source) == "[] []\n"


@pytest.mark.parametrize("name", sorted(set(hl.__all__) - {"Loss", "Optimizer", "Schedule"}))
def test_all_that_is_public_has_a_docstring(name):
    value = getattr(hl, name)
    assert value.__doc__
    assert not value.__doc__.startswith(f"{name}(")  # What a dataclass makes up.
    members = vars(value).items() if inspect.isclass(value) else ()
    methods = {
        key: own for key, own in members if key[0] != "_" and isinstance(own, property | type(run_python))
    }
    assert [key for key, own in methods.items() if not own.__doc__] == []


def test_the_sample_digits_come_with_the_package(monkeypatch, tmp_path):
    monkeypatch.delenv("MNIST_DIR", raising=False)
    monkeypatch.setenv("HOTLOOP_OFFLINE", "1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.warns(UserWarning, match="sample"):
        digits = hl.load_mnist()
    trainer = hl.Trainer(hl.Sequential(hl.Linear(784, 10)), hl.CrossEntropy(), hl.Adam(1e-2))
    trainer.fit(digits.train, epochs=5)
    assert (digits.source, trainer.evaluate(digits.test).accuracy > 0.8) == ("sample", True)
