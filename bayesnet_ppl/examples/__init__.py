"""Small published data sets, for the demo, the manual and teaching."""

from __future__ import annotations

from importlib.resources import files

import pandas as pd

__all__ = ["college_plans", "eight_schools"]


def _read(name: str) -> pd.DataFrame:
    with files(__name__).joinpath(name).open("rb") as file:
        return pd.read_csv(file)


def college_plans() -> pd.DataFrame:
    """10,318 Wisconsin high-school seniors, as 128 rows with a `count` each.

    The columns are `sex`, socioeconomic status (`ses`), intelligence (`iq`), parental encouragement (`pe`)
    and college plans (`cp`). From W. H. Sewell and V. P. Shah (1968), "Social class, parental encouragement,
    and educational aspirations", American Journal of Sociology 73, 559-572.

    >>> int(college_plans()["count"].sum())
    10318
    """
    frame = _read("college_plans.csv")
    levels = pd.CategoricalDtype(["low", "lower middle", "upper middle", "high"], ordered=True)
    return frame.astype({"ses": levels, "iq": levels, "pe": pd.CategoricalDtype(["low", "high"], ordered=True)})


def eight_schools() -> pd.DataFrame:
    """The estimated effect `y` of coaching on test scores in eight schools, with its standard error `sigma`.

    From D. B. Rubin (1981), "Estimation in parallel randomized experiments", Journal of Educational
    Statistics 6, 377-401.

    >>> eight_schools()["y"].tolist()
    [28, 8, -3, 7, -1, 1, 18, 12]
    """
    return _read("eight_schools.csv")
