"""Each plot is read back from its artists, and compared with a formula."""

import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from scipy import stats

import bayesnet_ppl as bn

COIN = "theta ~ Beta(10, 10); plate toss { heads ~ Bernoulli(theta) }"
TOSSES = {"heads": [1] * 16 + [0] * 4}
GAPS = {"a": ["y", "y", "n", "n", None, None, None, None], "b": ["y", "y", "n", "n", "y", "y", "y", "y"]}


@pytest.fixture(autouse=True)
def figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def curves(ax):
    return {line.get_label(): line.get_data() for line in ax.lines}


def assert_density(curve, distribution, rtol=1e-8):
    np.testing.assert_allclose(curve[1], distribution.pdf(curve[0]), rtol=rtol, atol=1e-12)


def test_prior_likelihood_and_posterior_of_a_coin():
    found = curves(bn.plots.prior_to_posterior(bn.fit(COIN, TOSSES), "theta"))
    assert_density(found["prior"], stats.beta(10, 10))
    assert_density(found["posterior"], stats.beta(26, 14))
    assert_density(found["likelihood (scaled)"], stats.beta(17, 5), rtol=0.01)


def test_a_likelihood_far_from_the_prior_is_in_view():
    post = bn.fit("mu ~ Normal(0, 1); plate i { x ~ Normal(mu, 2) }", {"x": [19.5, 20.5]})
    assert_density(curves(bn.plots.prior_to_posterior(post, "mu"))["likelihood (scaled)"], stats.norm(20, 2**0.5), 0.01)


def test_one_state_of_a_dirichlet_and_a_flat_prior():
    post = bn.fit("c", {"c": list("aaabbc")})
    found = curves(bn.plots.prior_to_posterior(post, "theta_c", {"c": "b"}))
    assert_density(found["prior"], stats.beta(1, 2))
    assert_density(found["posterior"], stats.beta(3, 6))
    flat = curves(bn.plots.prior_to_posterior(bn.fit("m ~ Flat(); plate i { x ~ Normal(m, 1) }", {"x": [2.5]}), "m"))
    assert "prior" not in flat
    assert_density(flat["posterior"], stats.norm(2.5, 1))


def test_a_sampled_posterior_is_a_histogram_with_the_right_mean():
    ax = bn.plots.prior_to_posterior(bn.fit("a -> b", GAPS, seed=1), "theta_a")
    heights, edges, _ = ax.patches[0].get_data()
    mean = np.sum(heights * np.diff(edges) * (edges[1:] + edges[:-1]) / 2)
    assert mean == pytest.approx(1308 / 2161, abs=4 * 0.19 / np.sqrt(400))  # its sd, and the least ESS that is ok
    assert_density(curves(ax)["prior"], stats.uniform())


def test_a_prior_with_unknown_parents_is_drawn_from():
    spec = "m ~ Normal(0, 3); a ~ Normal(m, 4); b ~ Flat(); plate i { y ~ Normal(a + b * x, 4) }"
    ax = bn.plots.prior_to_posterior(bn.fit(spec, {"x": [-1.0, 1.0], "y": [0.5, -0.5]}, seed=1), "a")
    heights, edges, _ = ax.patches[0].get_data()
    expected = 4000 * np.diff(stats.norm(0, 5).cdf(edges))
    assert np.all(np.abs(4000 * heights * np.diff(edges) - expected) < 5 * np.sqrt(expected))


def test_a_pole_does_not_flatten_the_plot():
    post = bn.fit("a in {x, y}; theta_a ~ Beta(0.01, 0.01)", {"a": ["x"] * 3})
    assert 1 < bn.plots.prior_to_posterior(post, "theta_a").get_ylim()[1] < 100


def test_narrowing_takes_the_rows_in_order(days):
    post = bn.fit("traffic -> alice", days)
    found = curves(bn.plots.narrowing(post, "theta_alice", {"traffic": "light"}, rows=[0, 6, 20]))
    for label, counts in {"0 (the prior)": (1, 1), "6": (4, 1), "20": (5, 7)}.items():
        assert_density(found[label], stats.beta(*counts))


def test_narrowing_scales_counts_and_adds_precisions():
    counted = bn.fit("a", {"a": [1, 0], "n": [300, 100]}, weights="n")
    assert_density(curves(bn.plots.narrowing(counted, "theta_a", rows=[4]))["4"], stats.beta(4, 2))
    post = bn.fit("mu ~ Normal(0, 1); plate i { x ~ Normal(mu, 1) }", {"x": [1.0, 2.0, 3.0, 50.5]})
    assert_density(curves(bn.plots.narrowing(post, "mu", rows=[3]))["3"], stats.norm(1.5, 0.5))


def test_a_table_has_its_means_intervals_and_counts(days):
    ax = bn.plots.table(bn.fit("traffic -> alice", days), "alice", prob=0.9)
    exact = stats.beta([1, 5], [11, 7])
    np.testing.assert_allclose(ax.lines[0].get_xdata(), exact.mean())
    np.testing.assert_allclose(np.array(ax.collections[0].get_segments())[..., 0].T, exact.interval(0.9))
    assert [label.get_text() for label in ax.get_yticklabels()] == ["heavy  (n = 10)", "light  (n = 10)"]
    assert ax.get_title() == "P(alice = on time | traffic)"


def test_sensitivity_multiplies_the_imaginary_counts():
    factors = np.array([0.1, 1, 50])
    post = bn.fit("c; theta_c ~ Dirichlet({a: 8, b: 1, c: 1})", {"c": list("bbbbc")})
    lines = bn.plots.sensitivity(post, "c", factors=factors).lines
    for line, prior, count in zip(lines, (8, 1, 1), (0, 4, 1), strict=False):
        np.testing.assert_allclose(line.get_ydata(), (prior * factors + count) / (10 * factors + 5))


def test_a_title_names_the_state_that_is_drawn(days):
    post = bn.fit("traffic -> alice", days)
    ax = bn.plots.sensitivity(post, "alice", given={"traffic": "light"}, factors=[1])
    assert ax.lines[0].get_ydata() == pytest.approx([5 / 12])
    for each in (ax, bn.plots.prior_to_posterior(post, "theta_alice", {"traffic": "light"})):
        assert each.get_title() == "P(alice = on time | traffic = light)"
    assert bn.plots.narrowing(bn.fit("c", {"c": list("abc")}), "theta_c", {"c": "b"}).get_title() == "P(c = b)"


def test_long_labels_are_whole_and_inside_the_figure():
    names = [f"A_LONG_NAME_OF_NODE_{place}" for place in range(4)]
    post = bn.fit(f"{', '.join(names[1:])} -> {names[0]}", dict.fromkeys(names, ("FIRST_OF_TWO", "SECOND_OF_TWO")))
    given = dict.fromkeys(names[1:], "FIRST_OF_TWO")
    for ax in (bn.plots.table(post, names[0]), bn.plots.sensitivity(post, names[0], given, factors=[1, 2])):
        ax.figure.draw_without_rendering()
        assert all(name in ax.get_title() for name in names)
        assert all(ax.figure.bbox.contains(*corner) for corner in ax.get_tightbbox().corners())
        assert all(ax.figure.bbox.contains(*corner) for corner in ax.title.get_window_extent().corners())


def test_a_narrow_posterior_far_from_zero_is_written_in_full():
    post = bn.fit("m ~ Flat(); plate i { x ~ Normal(m, 1) }", {"x": [20241.37] * 100}, seed=1)
    ax = bn.plots.prior_to_posterior(post, "m")
    ax.figure.draw_without_rendering()
    assert all(abs(float(label.get_text()) - 20241.37) < 1 for label in ax.get_xticklabels())
    assert "mean 20241.4" in [text.get_text() for text in bn.plots.beliefs(post).texts]


def test_beliefs_follow_evidence_and_cut_arcs(days):
    post = bn.fit("traffic -> alice, bob", days)
    seen, done = bn.plots.beliefs(post, given={"alice": "on time"}), bn.plots.beliefs(post, do={"alice": "on time"})
    for ax, light, arcs in [(seen, ".833", 2), (done, ".500", 1)]:  # (5/12) / (5/12 + 1/12)
        words = [text.get_text() for text in ax.texts]
        assert words[words.index("light") + 1] == light
        assert sum(type(patch).__name__ == "FancyArrowPatch" for patch in ax.patches) == arcs


def test_no_words_overlap_or_are_clipped_on_alarm(reference):
    ax = bn.plots.beliefs(bn.read(reference / "networks" / "alarm.bif"), given={"BP": "LOW"})
    boxes = [text.get_window_extent().padded(-0.5) for text in ax.texts]
    assert all(ax.figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))


def test_the_heat_map_has_parents_in_rows(days):
    graphs = bn.structure_posterior(days, required="traffic -> bob", seed=0)
    ax = bn.plots.edge_probabilities(graphs)
    rows, columns = ([label.get_text() for label in axis.get_ticklabels()] for axis in (ax.yaxis, ax.xaxis))
    shown = pd.DataFrame(ax.images[0].get_array(), rows, columns)
    assert (shown.loc["traffic", "bob"], shown.loc["bob", "traffic"]) == pytest.approx((1, 0))


def test_the_em_trace_climbs_to_the_maximum():
    climb = bn.plots.em_trace(bn.estimate("a -> b", GAPS, seed=0)).lines[0].get_ydata()
    assert np.all(np.diff(climb) >= -1e-9)
    assert climb[-1] == pytest.approx(6 * np.log(0.75) + 2 * np.log(0.25), abs=1e-4)


@pytest.mark.filterwarnings("ignore::bayesnet_ppl.Notice")
def test_an_approximation_says_so_in_its_pictures(days):
    net, method = "traffic -- alice -- bob", "pseudo-likelihood"
    rows = pd.concat([days, pd.DataFrame(itertools.product(*(days[c].unique() for c in days)), columns=days.columns)])
    fitted = bn.estimate(net, rows, method)
    assert "(approximation)" in bn.plots.beliefs(fitted).texts[-1].get_text()
    assert "(approximation)" in bn.compile(net, rows, method=method).diagram().to_dot()
    assert "(approximation)" not in bn.plots.beliefs(bn.estimate(net, rows)).texts[-1].get_text()


def test_awkward_labels_are_not_read_as_mathematics(awkward):
    rows = {"$a^$": awkward, "_b": ["_x", "$y_$", "z"] * 2 + ["z"]}
    post = bn.fit([("$a^$", "_b")], rows)
    table = bn.plots.table(post, "_b")
    assert len(table.get_legend().get_texts()) == 3
    for ax in (table, bn.plots.beliefs(post), bn.plots.narrowing(post, "theta_$a^$", {"$a^$": "$x^$"})):
        ax.figure.draw_without_rendering()  # raises if it takes any of them for TeX


@pytest.mark.parametrize(
    ("draw", "error", "words"),
    [
        (lambda post: bn.plots.prior_to_posterior(post, "alice"), bn.QueryError, "theta_alice"),
        (lambda post: bn.plots.prior_to_posterior(post, "theta_alice"), bn.QueryError, "at={'traffic': 'heavy'}"),
        (lambda post: bn.plots.narrowing(post, "theta_traffic", rows=[21]), bn.MethodError, "has 20"),
        (lambda post: bn.plots.narrowing(bn.fit(post.network), "theta_traffic"), bn.MethodError, "No data"),
        (lambda post: bn.plots.sensitivity(post, "alice", factors=[0]), bn.MethodError, "positive"),
        (lambda post: bn.plots.beliefs(post, given={"alise": "late"}), bn.QueryError, "alice"),
        (lambda post: bn.plots.beliefs(post, nodes=["alise"]), bn.QueryError, "Did you mean 'alice'"),
        (lambda post: bn.plots.em_trace(post), bn.MethodError, "estimate"),
        (lambda post: bn.plots.em_trace(bn.estimate("a", {"a": [0, 1]})), bn.MethodError, "no EM"),
    ],
)
def test_a_refusal_leaves_no_empty_figure(days, draw, error, words):
    with pytest.raises(error, match=words):
        draw(bn.fit("traffic -> alice", days))
    assert not plt.get_fignums()
