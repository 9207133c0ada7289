"""Scores `hotloop train`, `sweep` and `auto` on four public tables, beside gradient boosting.

Every fifth row is the test set. Scores are the mean and range over the seeds, and times the median from the
start of the process to its exit, after one run that fills the kernel cache.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Table:
    file: str
    target: int
    has_header: bool
    separator: str = ","
    task: str = "classify"


TABLES = {
    "penguins": Table("penguins.csv", 0, has_header=True),
    "wine": Table("winequality-red.csv", 11, has_header=True, separator=";", task="regress"),
    "letters": Table("letter-recognition.data", 0, has_header=False),
    "adult": Table("adult.data", 14, has_header=False),
}
Run = tuple[float, float]  # The score, and the seconds.


def split(table: Table, source: Path, folder: Path) -> None:
    lines = [line for line in (source / table.file).read_text().splitlines(keepends=True) if line.strip()]
    header, rows = lines[: table.has_header], lines[table.has_header :]
    (folder / "train").write_text("".join(header + [row for i, row in enumerate(rows, 1) if i % 5]))
    (folder / "test").write_text("".join(header + rows[4::5]))


def run_hotloop(command: list[str], table: Table, folder: Path, seed: int) -> Run:
    flags = ["--target", str(table.target), "--task", table.task, "--seed", str(seed), "--json", "--quiet"]
    files = [f"{folder}/train", "--test", f"{folder}/test", "--out", f"{folder}/model"]
    start = time.perf_counter()
    test = json.loads(subprocess.check_output([*command, *files, *flags]))["test"]
    return test["rmse" if table.task == "regress" else "accuracy"], time.perf_counter() - start


def run_boosting(table: Table, folder: Path, seed: int) -> Run:
    """With scikit-learn's defaults and one-hot categories. The time is that of `fit`."""
    import pandas as pd
    from sklearn import ensemble, metrics

    options = {"sep": table.separator, "header": 0 if table.has_header else None, "skipinitialspace": True}
    rows = pd.concat([pd.read_csv(folder / name, **options) for name in ("train", "test")], keys=[0, 1])
    y = rows.pop(rows.columns[table.target])
    x = pd.get_dummies(rows.rename(columns=str))
    regresses = table.task == "regress"
    kind = ensemble.HistGradientBoostingRegressor if regresses else ensemble.HistGradientBoostingClassifier
    start = time.perf_counter()
    model = kind(random_state=seed).fit(x.loc[0], y.loc[0])
    seconds = time.perf_counter() - start
    measure = metrics.root_mean_squared_error if regresses else metrics.accuracy_score
    return float(measure(y.loc[1], model.predict(x.loc[1]))), seconds


def print_row(table: str, contender: str, runs: list[Run]) -> None:
    scores, seconds = zip(*runs, strict=True)
    spread = f"{min(scores):.4f} to {max(scores):.4f}"
    cells = [table, contender, f"{statistics.mean(scores):.4f}", spread, f"{statistics.median(seconds):.2f}"]
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    files = ", ".join(table.file for table in TABLES.values())
    parser.add_argument("folder", type=Path, help=f"holds {files}")
    parser.add_argument("--program", default="build/bin/hotloop", help="default %(default)s")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--seeds", type=int, default=3, help="default %(default)s")
    parser.add_argument("--ensemble", default="8", help="default %(default)s")
    arguments = parser.parse_args()
    seeds = range(arguments.seeds)

    print("| table | model | score | range | seconds |\n|---|---|---:|---|---:|")
    for name in arguments.tables:
        table = TABLES[name]
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            split(table, arguments.folder, folder)
            for words in (["train"], ["sweep", "--ensemble", arguments.ensemble], ["auto"]):
                runs = [run_hotloop([arguments.program, *words], table, folder, seed) for seed in (0, *seeds)]
                print_row(name, " ".join(words), runs[1:])
            print_row(name, "gradient boosting", [run_boosting(table, folder, seed) for seed in seeds])


if __name__ == "__main__":
    main()
