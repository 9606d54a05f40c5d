"""The bitset kernel against counting family by family."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesnet_ppl.data.bitsets import BitsetCounter
from bayesnet_ppl.data.candidates import Candidates, CodedRows


@given(
    seed=st.integers(0, 10_000),
    length=st.sampled_from([1, 63, 64, 65, 300, 4000]),
    weighting=st.sampled_from(["none", "equal", "unequal"]),
)
def test_bitsets_count_what_the_plain_layer_counts(seed, length, weighting):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 6, size=6)
    codes = [rng.choice(size, length, p=rng.dirichlet(np.full(size, 0.4))) for size in sizes]
    weights = {"none": None, "equal": rng.choice([0, 0.25], length), "unequal": rng.choice([0, 0.3, 2], length)}
    rows = CodedRows(codes, sizes, weights[weighting], {2: rng.random(length) < 0.3})
    children = rng.integers(6, size=4)
    parents = (rng.random((4, 6)) < 0.5) & (children[:, None] != np.arange(6))
    candidates = Candidates(children, parents, (rng.random((4, 6)) < 0.7) & ~parents)
    for fast, plain in zip(BitsetCounter(rows).count(candidates), rows.count(candidates), strict=True):
        assert np.array_equal(np.sort(fast.family), plain.family)
        ours, theirs = (tally.counts[np.lexsort(tally)] for tally in (fast, plain))
        assert ours == pytest.approx(theirs)


def test_a_family_with_more_cells_than_an_integer_holds():
    codes = list(np.random.default_rng(0).integers(3, size=(70, 50)))
    family = Candidates.exactly(np.array([0]), (np.arange(70) > 0)[None])
    assert BitsetCounter(CodedRows(codes, np.full(70, 3))).count(family).cells.counts.tolist() == [1] * 50
