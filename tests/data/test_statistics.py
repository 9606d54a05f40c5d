from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesnet_ppl.data.columns import Column
from bayesnet_ppl.data.counts import count_states
from bayesnet_ppl.data.moments import roots_by_cell


@given(st.lists(st.sampled_from([1, 2, 16, 127, 128, 300]), max_size=9), st.integers(1, 4), st.integers(0, 99))
def test_counts_are_a_counters_whether_dense_or_sparse(sizes, states, seed):
    rng = np.random.default_rng(seed)
    *parents, child = (rng.integers(size, size=60).astype(np.min_scalar_type(-size)) for size in (*sizes, states))
    weights, wanted = rng.integers(1, 4, 60).astype(float), Counter()
    for *cell, weight in zip(*parents, child, weights, strict=True):
        wanted[tuple(cell)] += weight
    found = count_states(parents, sizes, child, states, weights)
    assert {(*found.cells[j], k): found.sums[j, k] for j, k in np.argwhere(found.sums)} == wanted


def test_roots_add_and_keep_the_variance_of_a_timestamp():
    rng = np.random.default_rng(0)
    times = 1.7e12 + rng.normal(size=200)
    rows, cells = np.column_stack([np.ones(200), times]), np.zeros((200, 0), dtype=int)
    total = roots_by_cell(cells[:70], rows[:70]) + roots_by_cell(cells[70:], rows[70:])
    assert total.roots[0, 1, 1] ** 2 / 200 == pytest.approx(np.var(times - 1.7e12), rel=1e-3)


@pytest.mark.parametrize(
    ("series", "discrete"),
    [
        (pd.Series(["a", "b"]), True),
        (pd.Series([True, None]), True),
        (pd.Series([0.5, 1.5], dtype="category"), True),
        (pd.Series(np.arange(10.0)), True),
        (pd.Series([1, None], dtype="Int64"), True),
        (pd.Series(np.arange(11)), False),
        (pd.Series([0] * 2000 + list(range(11))), False),
        (pd.Series([0.5, 1.0]), False),
    ],
)
def test_which_columns_are_discrete(series, discrete):
    assert Column("x", series).is_discrete == discrete
