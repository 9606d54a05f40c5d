import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesnet_ppl as bn

WARDS = "plate ward { p ~ Beta(1, 1); plate patient { well ~ Bernoulli(p) } }"


def test_a_second_batch_with_one_state_aligns_by_label():
    first = bn.fit("a -> b", {"a": [0] * 9 + [1], "b": [0, 1] * 4 + [1, 0]})
    both = first.update({"b": [1], "a": [1]})
    assert both.exact("theta_b", {"a": 1}).args == (2, 2)
    assert first.exact("theta_b", {"a": 1}).args == (1, 2)


@given(seed=st.integers(0, 2**32), cut=st.integers(8, 29))
def test_an_update_equals_one_fit_under_the_first_priors(seed, cut):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"k": ["u", "v", "w"] * 10, "x": rng.normal(size=30), "y": rng.normal(size=30)})
    rows["n"] = rng.integers(1, 4, 30)
    first = bn.fit("k, x -> y", rows[:cut], weights="n")
    later = rows[cut:][::-1].astype({"k": pd.CategoricalDtype(["w", "v", "u"])})
    updated, pooled = first.update(later), bn.fit(first.network, rows, weights="n")
    pd.testing.assert_frame_equal(updated.summary(), pooled.summary())
    assert float(updated.evidence()) == pytest.approx(float(pooled.evidence()))


def test_a_new_member_is_added_and_a_new_state_is_refused():
    first = bn.fit(WARDS, {"ward": ["B", "C"], "well": ["no", "yes"]})
    both = first.update({"ward": ["A", "C"], "well": ["yes", "yes"]})
    assert [both.exact("p", {"ward": ward}).args for ward in "ABC"] == [(2, 1), (1, 2), (3, 1)]
    with pytest.raises(bn.DataError, match=r"no state 'maybe'.*well in \{"):
        first.update({"ward": ["A"], "well": ["maybe"]})
    with pytest.raises(bn.DataError, match="no column 'well'"):
        first.update({"ward": ["A"]})


def test_what_is_observed_once_per_group_is_not_counted_twice():
    spec = "q ~ Beta(1, 1); p ~ Beta(1, 1); plate g { big ~ Bernoulli(q); plate r { y ~ Bernoulli(p) } }"
    rows = {"g": ["a", "b"], "big": [1, 0], "y": [1, 1]}
    both = bn.fit(spec, rows).update(rows)
    assert (both.exact("q").args, both.exact("p").args) == ((2, 2), (5, 1))


def test_a_prior_and_plates_of_different_lengths_update():
    spec = "p ~ Beta(1, 1); plate one { a ~ Bernoulli(p) }; plate two { b ~ Bernoulli(p) }"
    first = bn.fit(spec).update({"one": {"a": [1, 1]}, "two": {"b": [0]}})
    assert first.update({"two": {"b": [1, 1, 1]}}).exact("p").args == (6, 2)


def test_interventions_are_remembered():
    first = bn.fit("a -> b", {"a": [0, 1, 1], "b": [0, 1, 1], "set": [None, None, "a"]}, interventions="set")
    both = first.update({"a": [1, 0], "b": [1, 0], "set": ["a", None]})
    assert (both.exact("theta_a").args, both.exact("theta_b", {"a": 1}).args) == ((2, 3), (4, 1))


def test_the_column_of_weights_outlasts_a_batch_without_it():
    first = bn.fit("x", {"x": [1, 0], "n": [2, 1]}, weights="n")
    with pytest.warns(bn.Notice, match="each counts once"):
        second = first.update({"x": [0]})
    assert second.update({"x": [1], "n": [5]}).exact("theta_x").args == (8, 3)


def test_a_column_for_a_node_that_was_latent_is_not_dropped():
    first = bn.fit("plate r { e ~ Normal(0, 1); y ~ Normal(e, 1) }", {"y": [1.0]})
    with pytest.raises(bn.DataError, match="column for 'e'"):
        first.update({"y": [1.0], "e": [0.5]})


def test_a_spreadsheet_spelling_of_a_state_is_not_a_new_state(tmp_path):
    (tmp_path / "more.csv").write_text("ok\nTRUE\nTRUE\nFALSE\n")
    answer = bn.fit("ok", {"ok": [True, False]}).update(tmp_path / "more.csv").query("ok")
    assert answer.probability.to_dict() == pytest.approx({False: 3 / 7, True: 4 / 7})


SET_BY_HAND = pd.DataFrame({"a": ["x"] * 8 + ["y"] * 2, "b": list("uv") * 5, "flag": [True] * 6 + [False] * 4})
SET_BY_HAND["which"] = ["a"] * 6 + [None] * 4


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("interventions", ["which", {"a": "flag"}])
@pytest.mark.parametrize("streamed", [False, True])
def test_columns_of_interventions_are_remembered_through_updates_and_files(tmp_path, interventions, streamed):
    rows = pytest.importorskip("dask.dataframe").from_pandas(SET_BY_HAND, 2) if streamed else SET_BY_HAND
    bn.fit("a -> b", rows, interventions=interventions).update(SET_BY_HAND).save(tmp_path / "fit.nc")
    post = bn.load(tmp_path / "fit.nc").update(SET_BY_HAND.iloc[6:], interventions={}).update(SET_BY_HAND)
    assert post.exact("theta_a").args == (1 + 4 * 2, 1 + 4 * 2)


@pytest.mark.parametrize("interventions", ["which", {"a": "flag"}, {"a": SET_BY_HAND["flag"]}])
def test_new_rows_that_cannot_show_their_interventions_draw_a_notice(interventions):
    post = bn.fit("a -> b", SET_BY_HAND, interventions=interventions)
    with pytest.warns(bn.Notice, match="set by hand.*interventions="):
        assert post.update(SET_BY_HAND[["a", "b"]]).exact("theta_a").args == (1 + 2 + 2, 1 + 2 + 8)
