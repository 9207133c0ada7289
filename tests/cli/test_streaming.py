"""predict holds a part of the rows at a time, from a file or a pipe, and never leaves half a result."""

import gzip
import io
import itertools
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from program import PROGRAM, run, write_csv

HEADER = b"a;b;day\n"
# More than one part of text.
MANY = 90_000


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streaming")
    rows = [[i % 7, i % 11 + 0.5, f"2020-{1 + i % 12:02}-15", f"c{i % 100}"] for i in range(400)]
    data = write_csv(folder / "t.csv", [["a", "b", "day", "y"], *rows])
    run("train", data, "--target", "y", "--out", folder / "m", "--hidden", 8, "--epochs", 3)
    return folder / "m"


def piped(*arguments, contents, code=0, **options):
    result = subprocess.run(
        [PROGRAM, *arguments], input=contents, capture_output=True, check=False, **options
    )
    assert result.returncode == code, result.stderr
    return result


def test_a_pipe_reads_as_its_file(model, tmp_path):
    contents = HEADER + b"".join(b"%d;%d.5;2020-03-15\n" % (i % 7, i % 5000) for i in range(MANY))
    (tmp_path / "new.csv").write_bytes(contents)
    expected = run("predict", model, tmp_path / "new.csv")
    assert expected.stdout.count("\n") == MANY + 1
    assert expected.stderr.count(f"of {MANY} rows") == 1
    for name, stream in [("-", contents), ("/dev/stdin", gzip.compress(contents, 1))]:
        result = piped("predict", model, name, contents=stream)
        assert (result.stdout.decode(), result.stderr.decode()) == (expected.stdout, expected.stderr)
    assert (
        piped("inspect", "-", contents=contents).stdout.decode()
        == run("inspect", tmp_path / "new.csv").stdout
    )
    assert piped("predict", model, "-", contents=HEADER).stdout == b"prediction\n"


def test_answers_come_before_the_input_ends(model):
    command = [PROGRAM, "predict", model, "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        # Long rows, so that the answers to the first part fit in the pipe.
        process.stdin.write(HEADER + (b"1;2.5;2020-03-15" + b" " * 200 + b"\n") * 6000)
        process.stdin.flush()
        assert process.stdout.readline() == b"prediction\n"
        process.stdin.close()
        assert len(process.stdout.readlines()) == 6000


def test_a_late_cell_is_read_as_an_early_one(model, tmp_path):
    top = HEADER + b"1;2;2020-03-15\n" * MANY
    last = b"1 000;$2;13/06/20\n"
    alone = piped("predict", model, "-", contents=HEADER + last).stdout.splitlines()[-1]
    result = piped("predict", model, "-", contents=top + last)
    assert result.stdout.splitlines()[-1] == alone
    assert b"'1000'" in result.stderr
    assert b"'13/06/20'" in result.stderr
    assert b"--decimal" in piped("predict", model, "-", contents=top + b"1;2,5;2020-03-15\n", code=3).stderr

    # A file is searched for its order of day and month.
    (tmp_path / "new.csv").write_bytes(HEADER + b"1;2;03/04/2020\n" * MANY + b"1;2;04/13/2020\n")
    expected = piped("predict", model, "-", contents=HEADER + b"1;2;2020-03-04\n").stdout.splitlines()[1]
    assert run("predict", model, tmp_path / "new.csv").stdout.splitlines()[1] == expected.decode()


@pytest.mark.parametrize(
    ("late", "clean"),
    [(b"1;2,5;2020-03-15\n", b"1;2.5;2020-03-15\n"), (b"1;2;03/04/2020\n", b"1;2;2020-04-03\n")],
)
def test_a_file_may_show_its_conventions_late(model, tmp_path, late, clean):
    top = b"1;2;2020-03-15\n" * MANY
    (tmp_path / "new.csv").write_bytes(HEADER + top + late + top + b"1;2;25/03/2020\n")
    expected = piped("predict", model, "-", contents=HEADER + clean).stdout.splitlines()[1]
    assert run("predict", model, tmp_path / "new.csv").stdout.splitlines()[MANY + 1] == expected.decode()


def test_a_reader_that_leaves_early_still_gets_the_notes(model, tmp_path):
    (tmp_path / "new.csv").write_bytes(HEADER + b"5000;2;2020-03-15\n" * MANY)
    command = [PROGRAM, "predict", model, tmp_path / "new.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"'a' is far outside" in process.stderr.read()
    assert process.returncode == -signal.SIGPIPE


def test_arrays_come_in_parts_too(tmp_path):
    x = np.random.default_rng(0).normal(size=(3000, 200)).round(2)
    np.save(tmp_path / "t.npy", np.c_[x[:50], x[:50, 0]])
    run("train", tmp_path / "t.npy", "--target", 200, "--out", tmp_path / "m", "--hidden", 8, "--epochs", 3)
    np.savetxt(tmp_path / "a.csv", x, "%.2f", ",")
    np.save(tmp_path / "c.npy", x)
    np.save(tmp_path / "f.npy", np.asfortranarray(x))
    np.savez_compressed(tmp_path / "z.npz", left=x[:, :50], right=x[:, 50:])
    outputs = [
        run("predict", tmp_path / "m", tmp_path / name).stdout
        for name in ("a.csv", "c.npy", "f.npy", "z.npz")
    ]
    outputs.append(
        piped("predict", tmp_path / "m", "-", contents=(tmp_path / "c.npy").read_bytes()).stdout.decode()
    )
    for one, other in itertools.pairwise(np.loadtxt(io.StringIO(output), skiprows=1) for output in outputs):
        np.testing.assert_allclose(one, other, atol=1e-5)
    refusal = piped("predict", tmp_path / "m", "-", contents=(tmp_path / "z.npz").read_bytes(), code=3)
    assert b"only text and NPY" in refusal.stderr


def test_a_failure_leaves_the_old_file(model, tmp_path):
    out = tmp_path / "out.csv"
    out.write_text("old")
    rows = HEADER + b"1;2;2020-03-15\n" * MANY
    command = ("predict", model, "-", "--out", out)

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert b"cannot be written" in piped(*command, contents=rows, code=3, preexec_fn=small_disk).stderr
    assert b"line %d has 'oops'" % (MANY + 2) in piped(*command, contents=rows + b"oops;2;\n", code=3).stderr
    with subprocess.Popen([PROGRAM, *command], stdin=subprocess.PIPE) as process:
        process.stdin.write(rows)
        process.stdin.flush()
        process.send_signal(signal.SIGTERM)
        assert process.wait() == -signal.SIGTERM
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out.csv", "old")]

    with Path("/dev/full").open("wb") as full:
        result = subprocess.run(
            [PROGRAM, *command[:3]], input=rows, stdout=full, stderr=subprocess.PIPE, check=False
        )
    assert (result.returncode, b"cannot be written" in result.stderr) == (3, True)


def test_a_result_larger_than_memory_is_whole(model, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")

    def little_memory():
        resource.setrlimit(resource.RLIMIT_AS, (250 << 20, 250 << 20))

    rows = HEADER + b"1;2;2020-03-15\n" * 150_000
    command = ("predict", model, "-", "--probabilities", "--device", "cpu", "--out", tmp_path / "out")
    piped(*command, contents=rows, preexec_fn=little_memory)
    with (tmp_path / "out").open("rb") as file:
        assert sum(line.count(b",") == 100 for line in file) == 150_001
    (tmp_path / "out").unlink()
