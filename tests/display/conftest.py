import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def days():
    """Rows 0, 2, 4, ... are light. Alice is on time on 4 of those 10, and on none of the others."""
    return pd.DataFrame(
        {
            "traffic": ["light", "heavy"] * 10,
            "alice": ["on time", "late"] * 4 + ["late"] * 12,
            "bob": ["late"] * 5 + ["on time"] * 15,
        }
    )


@pytest.fixture(scope="session")
def radon():
    spec = """
        mu ~ Normal(0, 10); b ~ Normal(0, 10); tau ~ HalfNormal(1); sigma ~ HalfNormal(1)
        plate county { a ~ Normal(mu, tau); plate house { m = a + b * floor; level ~ Normal(m, sigma) } }
    """
    return spec, pd.DataFrame({"county": list("xyxzy"), "floor": [0, 1, 1, 0, 0], "level": np.linspace(0.5, 2, 5)})


@pytest.fixture(scope="session")
def awkward():
    """Labels that mean something in HTML, XML, DOT or TeX."""
    return ["<b>bold</b>", 'a"] -> b', "\\N\\", "&amp;", "$x^$", "]]>", "--><i>"]
