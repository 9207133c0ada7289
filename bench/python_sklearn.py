"""Times MLPClassifier.fit beside scikit-learn's, on MNIST in float32 with the same settings."""

import argparse
import statistics
import time
import warnings
from typing import Any

import hotloop as hl
import numpy as np
from sklearn import exceptions, neural_network


def arrays(rows: hl.Dataset) -> tuple[Any, Any]:
    return np.asarray(rows.inputs, dtype=np.float32) / 255, np.asarray(rows.targets)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", nargs="+", default=["cpu", "cuda"] if hl.gpu_count() else ["cpu"])
    parser.add_argument("--hidden", nargs="+", type=int, default=[100], help="default %(default)s")
    parser.add_argument("--epochs", type=int, default=10, help="default %(default)s")
    parser.add_argument("--repeats", type=int, default=3, help="after the first call; default %(default)s")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", exceptions.ConvergenceWarning)

    digits = hl.load_mnist()
    train, test = arrays(digits.train), arrays(digits.test)
    epochs = arguments.epochs
    settings = {"hidden_layer_sizes": arguments.hidden, "max_iter": epochs, "n_iter_no_change": epochs}
    models = {"scikit-learn, cpu": neural_network.MLPClassifier(**settings, random_state=0)}
    models |= {
        f"hotloop, {on}": hl.MLPClassifier(**settings, random_state=0, device=on) for on in arguments.devices
    }

    print(f"{len(train[0])} rows ({digits.source}), {settings}\n")
    print("| fit | first call, s | later calls, s | epochs | test accuracy |\n|---|---:|---:|---:|---:|")
    for name, model in models.items():
        seconds = []
        for _ in range(1 + arguments.repeats):
            start = time.perf_counter()
            model.fit(*train)
            seconds.append(time.perf_counter() - start)
        later = statistics.median(seconds[1:])
        print(f"| {name} | {seconds[0]:.2f} | {later:.3f} | {model.n_iter_} | {model.score(*test):.4f} |")


if __name__ == "__main__":
    main()
