"""Undirected networks through the public calls. One PyMC compilation serves every fit by NUTS."""

import itertools
import json
import subprocess
import sys
import warnings

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp, softmax

import bayesnet_ppl as bn
from bayesnet_ppl.cli import main

CYCLE = "a -- b -- c -- d -- a"
PSEUDO = "pseudo-likelihood"
STATES = pd.DataFrame(itertools.product([0, 1], repeat=4), columns=list("abcd"))
SIGNS = 2 * STATES - 1
# The orthonormal contrasts of the four-cycle, written out: a, b, c, d, a:b, a:d, b:c, c:d.
FEATURES = np.column_stack([SIGNS / np.sqrt(2), *(SIGNS[u] * SIGNS[v] / 2 for u, v in ("ab", "ad", "bc", "cd"))])
quiet = pytest.mark.filterwarnings("ignore::bayesnet_ppl.Notice")


def cycle_rows(n, seed=0):
    joint = softmax(FEATURES @ [0.3, -0.4, 0, 0.2, 0.9, -0.7, 0.6, 0.8])
    return STATES.iloc[np.random.default_rng(seed).choice(16, n, p=joint)].reset_index(drop=True)


def agreeing(rows):
    """(rows, joint states): whether a state agrees with a row's observed cells."""
    cells = rows[list("abcd")].to_numpy(float)[:, None]
    return ((cells == STATES.to_numpy()) | np.isnan(cells)).all(axis=2)


def joint_of(fitted, nodes):
    return fitted.query(list(nodes)).probability


@pytest.fixture(scope="module")
def rows():
    rows = cycle_rows(120).astype(float)
    return rows.mask(np.random.default_rng(1).random(rows.shape) < 0.1)


@pytest.fixture(scope="module")
def posterior(rows):
    return bn.fit(CYCLE, rows, seed=1)


@pytest.fixture(scope="module")
def joints(posterior):
    """(draws, joint states): the distribution under each posterior draw."""
    return softmax(posterior.to_arviz().posterior["theta"].to_numpy().reshape(-1, 8) @ FEATURES.T, axis=1)


@pytest.fixture(scope="module")
def importance(rows):
    """Draws of θ and their log importance weights, from a wide t that adapts itself by its own weights."""
    patterns, counts = np.unique(agreeing(rows), axis=0, return_counts=True)
    mean, shape = np.zeros(8), np.eye(8) / 4
    for seed in range(5):
        proposal = stats.multivariate_t(mean, shape, df=8, seed=seed)
        theta = proposal.rvs(40_000)
        likelihood = np.log(softmax(theta @ FEATURES.T, axis=1) @ patterns.T) @ counts
        logs = likelihood + stats.norm.logpdf(theta).sum(axis=1) - proposal.logpdf(theta)
        tempered = softmax(logs / (2 if seed < 2 else 1))
        mean, shape = tempered @ theta, np.cov(theta.T, aweights=tempered)
    return theta, logs


def test_the_coronary_fits_agree_with_loglin(reference):
    answers, data = json.loads((reference / "answers/coronary_mrf.json").read_text()), reference / "data/coronary.csv"
    frame = pd.read_csv(data)
    for answer in answers["fits"]:
        pairwise = isinstance(answer["cliques"], str)
        cliques = list(itertools.combinations(frame, 2)) if pairwise else answer["cliques"]
        graph = nx.Graph(pair for clique in cliques for pair in itertools.combinations(clique, 2))
        found = bn.estimate(bn.Network(graph, potentials="pairwise" if pairwise else None), data)
        assert found.log_likelihood == pytest.approx(answer["loglik"], abs=answers["tolerance"]["abs"])
        assert found.log_probability(frame).sum() == pytest.approx(found.log_likelihood)
        assert found.summary().index.str.startswith("theta").sum() == 63 - answer["df"]
        for clique in cliques:
            seen = frame[list(clique)].value_counts(normalize=True).sort_index()
            np.testing.assert_allclose(joint_of(found, clique), seen, atol=1e-6)


@quiet
@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from([None, "pairwise"]), st.sampled_from(["map", "mle", PSEUDO]))
def test_questions_equal_enumeration_on_random_graphs(seed, potentials, method):
    rng, names = np.random.default_rng(seed), list("vwxyz")
    graph = nx.relabel_nodes(nx.gnp_random_graph(5, 0.6, seed), dict(enumerate(names)))
    states = {name: ["low", "mid", "high"][: rng.integers(2, 4)] for name in names}
    everything = pd.DataFrame(itertools.product(*states.values()), columns=names)
    data = everything.assign(n=rng.gamma(0.5, 10, len(everything)) + 0.5)
    found = bn.estimate(bn.Network(graph, states, potentials=potentials), data, method, weights="n")
    effects, logs = found.summary()["estimate"], np.zeros(len(everything))
    for name in {name.split("[")[0] for name in effects.index if name.startswith("lambda")}:
        logs += [effects[f"{name}[{', '.join(cell)}]"] for cell in everything[name.split("_")[1:]].to_numpy()]
    joint = everything.assign(p=softmax(logs))
    np.testing.assert_allclose(found.log_probability(everything), np.log(joint.p), atol=1e-9)

    target, other, seen, soft = map(str, rng.permutation(names)[:4])
    likelihood = dict(zip(states[soft], rng.random(3), strict=False))
    kept = joint.assign(p=joint.p * joint[soft].map(likelihood) * (joint[seen] == "mid"))
    exact = kept.groupby([target, other]).p.sum() / kept.p.sum()
    answer = found.query([target, other], {seen: "mid"}, soft={soft: likelihood}).probability
    np.testing.assert_allclose(answer, exact[answer.index])
    assert dict(found.most_probable().states) == joint.loc[joint.p.idxmax(), names].to_dict()

    blanket = [*sorted(graph[target]), target]
    margin, table = joint.groupby(blanket).p.sum(), found.table(target)
    exact = margin / (margin.groupby(blanket[:-1]).transform("sum") if blanket[:-1] else 1)
    np.testing.assert_allclose(table["mean"], exact[table.index])
    np.testing.assert_allclose(table["count"], data.groupby(blanket).n.sum()[table.index])


@pytest.mark.parametrize("ess", [1, 7])
def test_a_decomposable_graph_has_the_evidence_of_an_equivalent_dag(ess):
    data = cycle_rows(200).assign(e=list("xyzx") * 50)
    post = bn.fit(bn.Network("a -- b -- c -- a; c -- d; e", prior=bn.BDeu(ess) if ess > 1 else None), data)
    assert set(post.routes.values()) == {"closed form"} and "hyper-Dirichlet" in post.explain()
    assert not post.network.directed
    assert post.evidence().stderr == 0
    assert float(post.evidence()) == pytest.approx(float(bn.score("d -> c -> b -> a; c -> a; e", data, bn.BDeu(ess))))
    counts = data[["c", "d"]].value_counts().sort_index()
    np.testing.assert_allclose(joint_of(post, "cd"), (counts + ess / 4) / (200 + ess))
    mode = bn.estimate(post.network, data, "map")
    np.testing.assert_allclose(joint_of(mode, "abcde"), joint_of(post, "abcde"))


def test_a_decomposable_table_is_given_all_the_neighbours():
    post = bn.fit("a -- b -- c", cycle_rows(100), seed=0)
    row = post.table("b").loc[(1, 0, 1)]
    assert row["mean"] == pytest.approx(post.query("b", {"a": 1, "c": 0}).draws[1].mean())


@quiet
def test_a_clique_too_large_for_effects_still_has_its_closed_form_mle():
    data = pd.DataFrame(np.random.default_rng(0).integers(2, size=(300, 13)))
    counts = data.value_counts()
    assert bn.estimate(nx.complete_graph(13), data).log_likelihood == pytest.approx(counts @ np.log(counts / 300))


def test_the_command_line_fits_and_answers(tmp_path, capsys):
    (model := tmp_path / "field.bn").write_text("a -- b -- c")
    (data := cycle_rows(100)).to_csv(file := tmp_path / "rows.csv", index=False)
    assert main(["fit", str(model), str(file), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["log_evidence"] == pytest.approx(
        float(bn.score("a -> b -> c", data, "bdeu"))
    )
    model.write_text(CYCLE)
    assert main(["query", str(model), str(file), "--method", PSEUDO, "--target", "a", "--given", "b=1"]) == 0
    assert "approximation" in capsys.readouterr().out


def test_update_equals_one_fit_whatever_the_order_of_the_spec():
    data = cycle_rows(60)
    updated, whole = bn.fit("a -- b -- c", data[:25]).update(data[25:]), bn.fit("c -- b -- a", data)
    assert updated.network == whole.network
    assert float(updated.evidence()) == pytest.approx(float(whole.evidence()))


def test_listed_cliques_and_pairwise_potentials():
    def parameters(spec):
        return len(bn.fit(f"{spec}; prior LogLinear(1); a in {{0, 1}}; b in {{0, 1}}; c in {{0, 1}}").summary("theta"))

    assert parameters("a -- b -- c -- a") == parameters("clique a, b, c; clique a, b") == 7
    assert parameters("a -- b -- c -- a; potentials pairwise") == parameters("clique a, b; b -- c -- a") == 6


def test_the_prior_has_the_scale_that_was_asked_for():
    prior = bn.fit(bn.Network(CYCLE, dict.fromkeys("abcd", (0, 1)), bn.LogLinear(3)), seed=0)
    assert prior.exact("theta", {"contrast": "a=1:b=1"}).std() == 3
    assert prior.summary("lambda_a_b")["sd"].to_numpy() == pytest.approx(1.5, abs=4 * 1.5 / np.sqrt(8000))
    assert float(prior.evidence()) == 0


def test_nuts_agrees_with_importance_sampling(posterior, importance):
    assert posterior.routes == {"theta": "nuts"} and posterior.diagnostics.ok
    assert "not decomposable" in " ".join(posterior.explain().split())
    (theta, logs), summary = importance, posterior.summary("theta")
    weights = softmax(logs)
    mean = weights @ theta
    sd = np.sqrt(weights @ (theta - mean) ** 2)
    error = np.sqrt(1 / summary.ess_tail.clip(upper=summary.ess_bulk) + weights @ weights)
    assert (abs(summary["mean"] - mean) < 4 * sd * error).all()
    assert (abs(summary["sd"] / sd - 1) < 4 * error).all()


def test_the_evidence_agrees_with_importance_sampling(posterior, importance):
    logs, evidence = importance[1], posterior.evidence(seed=0)
    error = np.sqrt(evidence.stderr**2 + (softmax(logs) ** 2).sum())
    assert 0 < evidence.stderr < 0.05
    assert float(evidence) == pytest.approx(logsumexp(logs) - np.log(len(logs)), abs=4 * error)


def test_answers_integrate_over_the_posterior(posterior, joints):
    both, given_only = (joints[:, STATES.eval(event)].sum(axis=1) for event in ("a == 1 and c == 0", "c == 0"))
    answer = posterior.query("a", {"c": 0})
    assert answer.probability[1] == pytest.approx(both.mean() / given_only.mean())
    np.testing.assert_allclose(answer.draws[1], both / given_only)
    new = pd.DataFrame(
        {"a": [1, None, None, 0], "b": [0, 1, None, 0], "c": [1, 1, None, None], "d": [0, None, None, 1]}
    )
    np.testing.assert_allclose(posterior.log_probability(new), np.log(agreeing(new) @ joints.mean(axis=0)), atol=1e-12)
    for size in (1, 500):  # few rows are solved together, and many by their pattern of gaps
        shares = np.tile(agreeing(new.assign(b=None)) * joints.mean(axis=0), (size, 1))
        np.testing.assert_allclose(
            posterior.predict(pd.concat([new] * size), "b")[1], shares @ STATES.b / shares.sum(1)
        )


def test_imputation_averages_each_draws_own_conditional(posterior, joints, rows):
    imputed, gaps = posterior.impute(seed=0), rows[rows.b.isna()]
    exact = ((joints * STATES.b.to_numpy()) @ agreeing(gaps).T / (joints @ agreeing(gaps).T)).mean(axis=0)
    assert imputed["b"].index.equals(gaps.index)
    np.testing.assert_allclose(imputed["b"][1], exact, atol=4 * imputed["b"].attrs["stderr"])
    completed = imputed.completed(100)
    assert all(frame.where(rows.notna()).astype(float).equals(rows) for frame in completed)
    np.testing.assert_allclose(np.mean([frame.b[gaps.index] for frame in completed], axis=0), exact, atol=4 * 0.05)


def test_simulated_rows_follow_the_predictive(posterior, joints):
    simulated = posterior.simulate(10_001, seed=0)
    assert stats.chisquare(agreeing(simulated).sum(axis=0), 10_001 * joints.mean(axis=0)).pvalue > 1e-4
    assert simulated.equals(posterior.simulate(10_001, seed=0))


@quiet
def test_arviz_groups(posterior, joints, rows):
    tree = posterior.to_arviz(prior=True, predictive=True, log_likelihood=True)
    exact = np.log(joints @ agreeing(rows.dropna(how="all")).T)
    np.testing.assert_allclose(tree.log_likelihood["joint"].to_numpy().reshape(exact.shape), exact)
    by_node = posterior.to_arviz(log_likelihood="by_node").log_likelihood
    np.testing.assert_allclose(sum(by_node[name].to_numpy().sum(axis=2).ravel() for name in "abcd"), exact.sum(axis=1))
    assert tree.posterior["lambda_a_b"].dims == ("chain", "draw", "a_state", "b_state")
    for group, thetas in (("posterior_predictive", tree.posterior), ("prior_predictive", tree.prior)):
        chance = softmax(thetas["theta"].to_numpy() @ FEATURES.T, axis=2) @ STATES.a.to_numpy()
        cells = tree[group]["a"].to_numpy()
        z = (cells.mean(axis=2) - chance) / np.sqrt(chance * (1 - chance) / cells.shape[2])
        assert z.std() == pytest.approx(1, abs=0.06)


def test_update_and_compare_with_sampled_fields(posterior, rows):
    more = cycle_rows(40, seed=5)
    updated, whole = posterior.update(more), bn.fit(CYCLE, pd.concat([rows, more]), seed=1)
    pd.testing.assert_frame_equal(updated.summary("theta"), whole.summary("theta"))
    models = {"cycle": CYCLE, "chain": "a -- b; c -- d", "dag": "a -> b; c -> d; prior BDeu(1)"}
    with pytest.warns(bn.Notice, match="hyper-Dirichlet in 'chain' but Normal in 'cycle'"):
        assert bn.compare(models, cycle_rows(500), seed=0).index[0] == "cycle"


@quiet
def test_saved_fields_answer_as_before(posterior, tmp_path):
    data = cycle_rows(100).query("a <= b")
    for fitted in (
        posterior,
        bn.fit("c -- b -- a", data),
        bn.estimate(CYCLE, data),
        bn.fit(CYCLE, data, method=PSEUDO),
    ):
        fitted.save(tmp_path / "field.nc")
        loaded = bn.load(tmp_path / "field.nc")
        assert loaded.network == fitted.network and loaded.query("a").method == fitted.query("a").method
        assert joint_of(loaded, "abc").equals(joint_of(fitted, "abc"))


def test_the_pymc_model_has_the_exact_density_and_gradient(rows):
    model, theta = bn.compile(CYCLE, rows).to_pymc(), np.linspace(-1, 1, 8)

    def exact(theta):
        return np.log(agreeing(rows) @ softmax(FEATURES @ theta)).sum() + stats.norm.logpdf(theta).sum()

    assert model.compile_logp(mode="FAST_COMPILE")({"theta": theta}) == pytest.approx(exact(theta))
    slopes = [(exact(theta + step) - exact(theta - step)) / 2e-6 for step in np.eye(8) * 1e-6]
    np.testing.assert_allclose(model.compile_dlogp(mode="FAST_COMPILE")({"theta": theta}), slopes, atol=1e-5)


@pytest.mark.parametrize("method", ["mle", PSEUDO])
@pytest.mark.parametrize("spec", [CYCLE, "a -- b -- c -- d"])
def test_an_empty_margin_is_reported_and_gives_no_nan(spec, method):
    data = cycle_rows(300).query("not (a == 1 and b == 0)")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = bn.estimate(spec, data, method)
        assert joint_of(found, "ab")[1, 0] == 0
        assert found.log_probability({"a": [1], "b": [0]})[0] == -np.inf
        for result in (found.summary().estimate, found.table("a"), found.table("c"), found.predict(data, "b")):
            assert np.isfinite(result.to_numpy()).all()
        assert found.simulate(500, seed=0).query("a == 1 and b == 0").empty
        with pytest.raises(bn.QueryError, match="probability zero"):
            found.query("c", {"a": 1, "b": 0})
    assert "empty at (a = 1, b = 0)" in str(caught[0].message)
    assert {warning.category for warning in caught} == {bn.Notice}


def test_good_input_is_silent_and_imports_no_sampler():
    script = f"""
import sys, itertools, pandas as pd, bayesnet_ppl as bn
data = pd.DataFrame(itertools.product([0, 1], repeat=4), columns=list("abcd")).assign(n=range(1, 17))
bn.estimate({CYCLE!r}, data, weights="n").query("a").probability
bn.fit("a -- b -- c", data, "n").evidence()
assert not {{"pymc", "numba"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-W", "error", "-c", script], check=True)


@pytest.fixture(scope="module")
def wide():
    graph = nx.relabel_nodes(nx.random_regular_graph(8, 90, seed=0), "x{}".format)
    data = pd.DataFrame(np.random.default_rng(0).integers(2, size=(400, 90)), columns=list(graph))
    return bn.Network(graph, potentials="pairwise"), data


def test_too_wide_is_refused_with_the_width_and_the_way_out(wide):
    for call in (bn.compile, bn.fit, bn.estimate):
        with pytest.raises(bn.LimitError, match=r"width \d\d.*pseudo-likelihood"):
            call(*wide)


@quiet
def test_a_wide_field_answers_local_questions(wide):
    found, data = bn.estimate(*wide, PSEUDO), wide[1]
    table = found.table("x0")["mean"]
    expected = [table[(*row, 1)] for row in data[table.index.names[:-1]].to_numpy()]
    np.testing.assert_allclose(found.predict(data, "x0")[1], expected)
    for call in (lambda: found.query("x0"), lambda: found.simulate(1), lambda: found.log_probability(data)):
        with pytest.raises(bn.LimitError, match="width"):
            call()


@quiet
def test_pseudo_likelihood_is_labelled_everywhere_and_has_no_evidence():
    data = cycle_rows(200)
    post, point = bn.fit(CYCLE, data, method=PSEUDO, draws=200, seed=0), bn.estimate(CYCLE, data, PSEUDO)
    texts = [post, post.explain(), post.routes, *post.summary().route, post.to_arviz().posterior.attrs]
    texts += [post.update(data).routes, point, point.method]
    for fitted in (post, point):
        texts += [fitted.query("a"), fitted.query("a").method, fitted.most_probable().method]
        frames = fitted.table("a"), fitted.predict(data, "a"), fitted.log_probability(data), fitted.simulate(2)
        texts += [frame.attrs for frame in frames]
        with pytest.warns(bn.Notice, match="approximation"):
            fitted.predict(data, "a")
    assert [text for text in map(str, texts) if "approximation" not in text] == []
    assert point.log_likelihood is None
    for call in (post.evidence, lambda: post.evidence("bridge"), bn.compile(CYCLE, data, method=PSEUDO).to_pymc):
        with pytest.raises(bn.MethodError, match="no evidence"):
            call()


@pytest.mark.parametrize("spec", [CYCLE, "a -- b -- c"])
def test_what_has_no_meaning_in_a_field_is_refused(spec, tmp_path):
    data = cycle_rows(200)
    with pytest.raises(bn.SpecError, match="either directed or undirected"):
        bn.fit(f"{spec}; a -> e", data)
    for call in (bn.fit, bn.estimate):
        with pytest.raises(bn.DataError, match="'b' is continuous"):
            call(spec, data.assign(b=np.linspace(0, 1, 200)))
        with pytest.raises(bn.MethodError, match="needs arrows"):
            call(spec, data.assign(set=data.a > 0), interventions={"b": "set"})
    declared = bn.Network(spec, dict.fromkeys(bn.Network(spec).graph, (0, 1)))
    for fitted in (bn.fit(declared), point := bn.estimate(spec, data)):
        with pytest.raises(bn.QueryError, match="needs arrows"):
            fitted.query("a", do={"b": 1})
        with pytest.raises(bn.QueryError, match="needs arrows"):
            fitted.simulate(3, do={"b": 1})
    with pytest.raises(bn.MethodError, match="potentials"):
        point.write(tmp_path / "field.bif")


def test_priors_and_methods_that_do_not_apply_are_refused(rows):
    with pytest.raises(bn.SpecError, match="not decomposable"):
        bn.fit(f"{CYCLE}; prior BDeu(2)", rows)
    with pytest.raises(bn.SpecError, match="'h' is hidden"):
        bn.fit(f"{CYCLE}; hidden h in {{0, 1}}; h -- a", rows)
    with pytest.raises(bn.DataError, match="complete rows"):
        bn.estimate(CYCLE, rows, PSEUDO)
    with pytest.raises(bn.DataError, match="Every cell of 'a'"):
        bn.estimate(f"{CYCLE}; a in {{0, 1}}", rows.assign(a=None))
    with pytest.raises(bn.MethodError, match="undirected"):
        bn.fit("a -> b", rows, method=PSEUDO)
