"""Signals and failed writes never cost the last good file."""

import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest
from program import PROGRAM, run


def training(data: Path, out: Path, epochs: int) -> list[str]:
    return f"train {data} --target price --out {out} --hidden 16 --patience 0 --epochs {epochs}".split()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_a_checkpoint_that_resumes_exactly(data: Path, number: signal.Signals) -> None:
    out, whole = data.with_name("cut"), data.with_name("whole")
    with subprocess.Popen(
        [PROGRAM, *training(data, out, 4000)], stderr=subprocess.PIPE, text=True
    ) as process:
        assert process.stderr is not None
        assert any(line.startswith("epoch") for line in process.stderr)
        process.send_signal(number)
        assert "--resume" in process.stderr.read()
    assert process.returncode == 128 + number
    assert "rmse" in run("eval", out, data).stdout
    assert "Resuming" in run("train", data, "--target", "price", "--out", out, "--resume").stderr
    run(*training(data, whole, 4000))
    assert out.read_bytes() == whole.read_bytes()


def test_a_kill_leaves_a_checkpoint(data: Path) -> None:
    out = data.with_name("m")
    with subprocess.Popen([PROGRAM, *training(data, out, 10**8), "--save-every", "0", "--quiet"]) as process:
        try:
            while not out.exists() and process.poll() is None:
                time.sleep(0.01)
            for _ in range(5):  # While it is being replaced again and again.
                run("eval", out, data)
        finally:
            process.kill()
    assert process.returncode == -signal.SIGKILL
    assert "rmse" in run("eval", out, data).stdout


def test_a_second_run_is_refused_until_the_first_is_killed(model: Path, data: Path) -> None:
    before = model.read_bytes()
    for _ in range(2):
        command = [PROGRAM, *training(data, model, 10**8), "--save-every", "0"]
        replaced = model.read_bytes()
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                while model.read_bytes() == replaced and process.poll() is None:
                    time.sleep(0.01)
                assert "another run" in run(*training(data, model, 2), code=3).stderr
                assert "another run" in run("sweep", data, "--target", "price", "--out", model, code=3).stderr
            finally:
                process.kill()
        assert process.returncode == -signal.SIGKILL
        assert [path.read_bytes() for path in data.parent.glob("*.previous*")] == [before]
    run(*training(data, model, 2))
    assert not [*data.parent.glob("*.previous*"), *data.parent.glob("*lock")]


@pytest.mark.parametrize("save_every", ["0", "1000"])
def test_a_failed_write_leaves_the_model_before(model: Path, data: Path, save_every: str) -> None:
    before = model.read_bytes()
    result = subprocess.run(
        [PROGRAM, *training(data, model, 2), "--save-every", save_every],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 3
    assert "cannot be written" in result.stderr
    assert model.read_bytes() == before
    assert set(data.parent.iterdir()) == {data, model}
