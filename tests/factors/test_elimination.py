import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp, softmax

from bayesnet_ppl.errors import LimitError, QueryError
from bayesnet_ppl.factors.elimination import cost, eliminate, marginals, most_probable, sample
from bayesnet_ppl.factors.factor import Factor, batch_shape, state_sizes

seeds = st.integers(0, 2**32)


def random_factors(rng, spreads=(1, 1, 300, 1e4)):
    """Factors with zeros, mixed batch shapes and, often, cells far beyond the range of floating point."""
    names = ["a", ("b", 1), 3, "d", "e", "f"][: rng.integers(1, 7)]
    sizes = {name: rng.integers(1, 4) for name in names}
    spread, factors = rng.choice(spreads), []
    for _ in range(rng.integers(1, 9)):
        scope = tuple(names[i] for i in rng.permutation(len(names))[: rng.integers(0, 4)])
        shape = (*(sizes[name] for name in scope), rng.choice([1, 3]), rng.choice([1, 2]))
        logs = np.where(rng.random(shape) < 0.1, -np.inf, spread * rng.normal(size=shape))
        kinds = [Factor.from_log(scope, logs), Factor(scope, np.exp(logs.clip(max=700))), Factor(scope, logs > -spread)]
        factors.append(kinds[rng.choice(3, p=[0.4, 0.5, 0.1])])
    return factors


def enumerate_logs(factors, keep):
    """The log of the unnormalised joint of `keep`, from the full table."""
    sizes = state_sizes(factors)
    grid = dict(zip(sizes, np.indices(tuple(sizes.values())), strict=True))
    total = np.zeros((*sizes.values(), *batch_shape(factors)))
    for factor in factors:
        with np.errstate(divide="ignore"):
            logs = factor.values if factor.is_log else np.log(factor.values.astype(float))
        total += logs[tuple(grid[name] for name in factor.scope)]
    total = np.moveaxis(total, [list(sizes).index(name) for name in keep], range(len(keep)))
    return logsumexp(total.reshape(*total.shape[: len(keep)], -1, *total.shape[-2:]), axis=-3)


def enumerate_joint(factors, keep):
    log_z = enumerate_logs(factors, ())
    return np.exp(enumerate_logs(factors, keep) - np.where(np.isfinite(log_z), log_z, 0)), log_z


def some_variables(rng, factors):
    names = list(state_sizes(factors))
    return [names[i] for i in rng.permutation(len(names))[: rng.integers(0, 4)]]


def table(*values):
    return np.array(values, dtype=float)[..., None, None]


@settings(max_examples=200)
@given(seeds, st.sampled_from([1, 2, 1000]))
def test_joint_equals_enumeration_in_chunks_of_any_size(seed, batch):
    rng = np.random.default_rng(seed)
    factors = random_factors(rng)
    keep = some_variables(rng, factors)
    before = [factor.values.copy() for factor in factors]
    found = eliminate(factors, keep, budget=batch * cost(factors, keep).memory)
    for ours, exact in zip(found, enumerate_joint(factors, keep), strict=True):
        np.testing.assert_allclose(ours, exact, rtol=1e-9, atol=1e-12, strict=True)
    assert all(np.array_equal(factor.values, values) for factor, values in zip(factors, before, strict=True))


@settings(max_examples=100)
@given(seeds, st.sampled_from([3, 1000]))
def test_marginals_and_expected_counts_equal_enumeration(seed, batch):
    rng = np.random.default_rng(seed)
    factors = random_factors(rng)
    weights = rng.random(batch_shape(factors)[0])
    budget = batch * cost(factors).memory
    found, log_z = marginals(factors, budget=budget)
    counts, _ = marginals(factors, weights, budget=budget)
    np.testing.assert_allclose(log_z, enumerate_logs(factors, ()), atol=1e-9)
    for factor, marginal, count in zip(factors, found, counts, strict=True):
        exact, _ = enumerate_joint(factors, factor.scope)
        np.testing.assert_allclose(marginal, exact, atol=1e-9, strict=True)
        np.testing.assert_allclose(count, (exact * weights[:, None]).sum(-2, keepdims=True), atol=1e-9, strict=True)


@settings(max_examples=100)
@given(seeds, st.booleans())
def test_most_probable_states_attain_the_maximum(seed, everything):
    rng = np.random.default_rng(seed)
    factors = random_factors(rng)
    keep = list(state_sizes(factors)) if everything else some_variables(rng, factors)
    states, log_max = most_probable(factors, None if everything else keep)
    logs = enumerate_logs(factors, keep)
    np.testing.assert_allclose(log_max, logs.max(axis=tuple(range(len(keep)))), atol=1e-9)
    np.testing.assert_allclose(logs[*states.values(), *np.indices(log_max.shape)], log_max, atol=1e-9)
    assert all(np.array_equal(codes == -1, np.isinf(log_max)) for codes in states.values())


@given(seeds)
def test_samples_follow_the_joint_whatever_the_budget(seed):
    factors, size = random_factors(np.random.default_rng(seed), spreads=(1, 1, 300)), 2000
    states, log_z = sample(factors, np.random.default_rng(seed), size)
    again, _ = sample(factors, np.random.default_rng(seed), size, budget=2 * cost(factors).memory)
    assert all(np.array_equal(states[name], again[name]) for name in states)
    joint, _ = enumerate_joint(factors, list(states))
    counts = np.zeros(joint.shape)
    np.add.at(counts, (*states.values(), *np.indices((size, *log_z.shape))[1:]), 1)
    law = stats.binom(size, joint.clip(max=1))
    assert (np.minimum(law.cdf(counts), law.sf(counts - 1))[..., np.isfinite(log_z)] > 1e-8).all()
    assert all((codes[:, np.isinf(log_z)] == -1).all() for codes in states.values())


@pytest.mark.parametrize("indicators", [False, True])
def test_a_state_pushed_below_the_smallest_float_comes_back(indicators):
    factors = [Factor(("root",), table(0.3, 0.7))]
    for child in range(4000):
        seen = int(child >= 2000)
        likelihood = table([0.7, 0.3], [0.3, 0.7])
        if indicators:
            factors += [Factor(("root", child), likelihood), Factor((child,), table(1 - seen, seen))]
        else:
            factors.append(Factor(("root",), likelihood[:, seen]))
    joint, log_z = eliminate(factors, ["root"])
    np.testing.assert_allclose(joint.ravel(), [0.3, 0.7], rtol=1e-8)
    np.testing.assert_allclose(log_z, 2000 * np.log(0.21))
    np.testing.assert_allclose(marginals(factors)[0][0].ravel(), [0.3, 0.7], rtol=1e-8)


def test_a_lost_state_comes_back_along_a_chain_of_copies():
    factors = [Factor((i, i + 1), table([1, 0], [0, 1])) for i in range(3000)]
    factors += [Factor((i,), table(0.9, 0.1) if i < 1500 else table(0.1, 0.9)) for i in range(3000)]
    joint, log_z = eliminate(factors, [3000])
    np.testing.assert_allclose(joint.ravel(), 0.5, rtol=1e-8)
    np.testing.assert_allclose(log_z, np.log(2) + 1500 * np.log(0.09))


def test_log_densities_far_apart_cancel():
    factors = [Factor.from_log(("z",), table(-1e5, -3e5)), Factor.from_log(("z",), table(-3e5, -1e5 + 1))]
    joint, log_z = eliminate(factors, ["z"])
    np.testing.assert_allclose(joint.ravel(), softmax([0, 1]))
    np.testing.assert_allclose(log_z + 4e5, np.logaddexp(0, 1))


def complete_graph(nodes, rows=1):
    return [Factor((i, j), np.ones((2, 2, rows, 1))) for i in range(nodes) for j in range(i)]


def test_too_wide_is_refused_with_the_width():
    factors = complete_graph(70)
    assert not cost(factors).fits()
    for call in (eliminate, marginals, most_probable, lambda f: sample(f, np.random.default_rng(0))):
        with pytest.raises(LimitError, match="width 69"):
            call(factors)
    with pytest.raises(LimitError, match="width 49"):
        eliminate([Factor((i,), table(1, 1)) for i in range(50)], range(50))


def test_working_memory_stays_within_the_budget():
    factors, budget = complete_graph(14, rows=40), 2**22
    tracemalloc.start()
    _, log_z = eliminate(factors, budget=budget)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < budget
    np.testing.assert_allclose(log_z, 14 * np.log(2))


def test_many_rows_with_few_draws():
    rng = np.random.default_rng(0)
    factors = [Factor(("a", "b"), rng.random((2, 3, 1, 3))), Factor(("b",), rng.random((3, 40_000, 1)))]
    np.testing.assert_allclose(eliminate(factors, ["a"])[0], enumerate_joint(factors, ["a"])[0])


def test_no_factors_and_no_rows():
    assert [part.tolist() for part in eliminate([])] == [[[1.0]], [[0.0]]]
    assert eliminate([Factor(("a",), np.ones((2, 0, 5)))], ["a"])[0].shape == (2, 0, 5)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1.0])
def test_a_table_that_is_no_table_is_refused(bad):
    with pytest.raises(QueryError, match="'a'"):
        Factor(("a",), table(1, bad))


def test_mismatched_variables_are_refused():
    with pytest.raises(ValueError, match="2 states in one factor and 1"):
        eliminate([Factor(("a",), table(1, 1)), Factor(("a",), table(1))])
    with pytest.raises(ValueError, match="distinct"):
        Factor(("a", "a"), np.ones((2, 2, 1, 1)))
    with pytest.raises(ValueError, match="scope of some factor"):
        eliminate([Factor(("a",), table(1, 1))], ["b"])
