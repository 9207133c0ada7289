"""Times a step of `fit` on MNIST from Python, beside the same training by the C++ program `mnist`."""

import argparse
import json
import statistics
import subprocess
import time
from pathlib import Path

import hotloop as hl


def in_cpp(program: Path, device: str, epochs: int) -> float:
    command = [
        str(program.resolve()),
        "--device",
        device,
        "--epochs",
        str(epochs),
        "--batch",
        "256",
        "--json",
    ]
    report = json.loads(subprocess.check_output(command))
    return float(report["train_seconds"] / report["steps"])


def in_python(digits: hl.Mnist, device: str, epochs: int) -> tuple[float, float]:
    """Seconds a step: as `mnist` counts them, and by the clock around the call less the setup."""
    model = hl.Sequential(hl.Linear(784, 256), hl.ReLU(), hl.Linear(256, 256), hl.ReLU(), hl.Linear(256, 10))
    trainer = hl.Trainer(model, hl.CrossEntropy(), hl.Adam(5e-3), schedule=hl.Cosine(), device=device)
    start = time.perf_counter()
    result = trainer.fit(digits.train, epochs=epochs)
    elapsed = time.perf_counter() - start
    return result.seconds / result.steps, (elapsed - result.setup_seconds) / result.steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("build/bin/mnist"), help="default %(default)s")
    parser.add_argument("--device", default="cuda" if hl.gpu_count() else "cpu", help="default %(default)s")
    parser.add_argument("--epochs", type=int, help="default: 200 on a GPU, and 2 on the CPU")
    parser.add_argument("--repeats", type=int, default=5, help="default %(default)s")
    arguments = parser.parse_args()
    device = arguments.device
    epochs = arguments.epochs or (2 if device == "cpu" else 200)

    digits = hl.load_mnist()
    runs = [
        (in_cpp(arguments.program, device, epochs), *in_python(digits, device, epochs))
        for _ in range(arguments.repeats)
    ]
    cpp, python, by_clock = (1e6 * statistics.median(column) for column in zip(*runs, strict=True))
    print(
        f"MNIST ({digits.source}) on {device}, {epochs} epochs, medians of {len(runs)}, microseconds a step"
    )
    print(f"C++ {cpp:.2f}, Python {python:.2f} ({python / cpp - 1:+.1%})")
    print(f"Python with the binding's own time {by_clock:.2f} ({by_clock / cpp - 1:+.1%})")


if __name__ == "__main__":
    main()
