import json

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def read(reference):
    """A reference data set by its file name; text stays text."""
    return lambda name, **options: pd.read_csv(
        reference / "data" / name, keep_default_na=False, na_values=[""], **options
    )


@pytest.fixture(scope="session")
def answers(reference):
    return lambda name: json.loads((reference / "answers" / f"{name}.json").read_text())


@pytest.fixture(scope="session")
def simulate():
    """Rows from a random linear network. `kinds` has a letter for each column: d discrete, c continuous."""

    def simulate(kinds, rows, seed=0, density=0.5):
        rng, columns = np.random.default_rng(seed), {}
        for place, kind in enumerate(kinds):
            value = rng.normal(size=rows)
            for parent in columns.values():
                if rng.random() < density:
                    value += rng.choice([-0.9, 0.9]) * (parent - parent.mean()) / (parent.std() or 1)
            columns[f"x{place}"] = value if kind == "c" else np.digitize(value, [-0.7, 0.7][: 1 + place % 2])
        return pd.DataFrame(columns)

    return simulate
