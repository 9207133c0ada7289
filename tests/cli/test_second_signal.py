"""The first Ctrl-C asks for a checkpoint, and the second does not wait for it."""

import fcntl
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from program import PROGRAM


def catches_sigint(process: subprocess.Popen[bytes]) -> bool:
    caught = Path(f"/proc/{process.pid}/status").read_text().split("SigCgt:")[1].split()[0]
    return int(caught, 16) >> (signal.SIGINT - 1) & 1 == 1


def test_a_second_ctrl_c_exits_and_leaves_the_model(data: Path, model: Path) -> None:
    before = model.read_bytes()
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))  # The program sticks at its first note.
    with subprocess.Popen(
        [PROGRAM, "train", data, "--target", "price", "--out", model], stderr=writer
    ) as process:
        try:
            while not catches_sigint(process):
                assert process.poll() is None
                time.sleep(0.01)
            process.send_signal(signal.SIGINT)
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.5)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 128 + signal.SIGINT
        finally:
            process.kill()
            os.close(reader)
            os.close(writer)
    assert model.read_bytes() == before
