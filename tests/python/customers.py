"""A small table with numbers, text, dates and gaps, as each library holds it."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

TINY = {"hidden": [16], "epochs": 15, "batch": 32, "lr": 0.02, "dropout": 0}
FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}


def customers(rows=240, seed=0):
    """The columns, then who left, which `plan` decides, and the bill, which `hours` does."""
    generator = np.random.default_rng(seed)
    hours, plan = generator.uniform(0, 10, rows).round(2), generator.integers(0, 3, rows)
    columns = {
        "hours": hours.tolist(),
        "plan": [("básico", 'the "plus", too', "NA")[own] for own in plan],
        "joined": [date(2020, 1, 1) + timedelta(int(own)) for own in generator.integers(0, 900, rows)],
        "age": [None if own < 25 else int(own) for own in generator.integers(18, 70, rows)],
        "town": [(None, "Ayr", "Bath")[own] for own in generator.integers(0, 3, rows)],
    }
    return columns, plan == 1, (100 + 20 * hours + generator.normal(0, 5, rows)).round(2)
