from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import bayesnet_ppl as bn

SPECS = [
    "traffic -> alice, bob; weather",
    "a -> b -> c\r\na, b -> d  # a comment",
    'bp in {"<140", ">=140"}; `M. Work` -> bp; größe → 体重',
    "hidden mood in {good, bad}; mood -> x; theta_x[mood] ~ Beta(2, 8)",
    'a in {1, "1", True_, -3, "a b", 0.5}; b in {False, True}; a -> b; prior BDeu(2.5)',
    "plate -> hidden -> prior -> clique -> potentials; in -> plate; labels -> in; labels by_text",
    "plate plate { b ~ Normal(0, 1); r ~ Binomial(n, logit=b) }",
    "mu ~ Flat; s ~ HalfFlat(); plate county { a ~ Normal(mu, s); plate house { y ~ Normal(a + b * x, var=2) } }",
    "base[s] ~ Dirichlet({low: 8, mid: 1}); t[h, s] ~ Dirichlet(3 * base[s]); plate p { y ~ Categorical(t[h, s]) }",
    "x ~ Normal(0,\n 1); y = -x ** 2 - (x - 1) / (2 * x) + (-2) ** -x + (x == 1) - -x + (x ** 2) ** 3",
    "a -- b -- c -- d -- a; prior LogLinear(2)",
    "clique a, b, c; c -- d",
]


@pytest.mark.parametrize("spec", SPECS)
def test_text_parses_back_to_an_equal_network(spec):
    net = bn.Network(spec)
    again = bn.Network(str(net))
    assert again == net and hash(again) == hash(net) and str(again) == str(net)


def test_every_way_to_give_arcs_agrees(tmp_path):
    path = tmp_path / "net.bn"
    path.write_text("a -> b\nb -> c\n")
    pairs = [("a", "b"), ("b", "c")]
    assert {bn.Network(spec) for spec in (path, pairs, nx.DiGraph(pairs), "b -> c; a -> b")} == {bn.Network("a->b->c")}
    assert list(bn.Network(path).graph.edges) == pairs
    assert bn.Network("a -> b") != bn.Network("b -> a")


def test_labels_keep_their_type_and_order():
    states = bn.Network('a in {2, "2", two, True}').states["a"]
    assert [(label, type(label)) for label in states] == [(2, int), ("2", str), ("two", str), (True, bool)]


@pytest.mark.parametrize(
    "formula", ["2 - 3 - 4", "2 / 4 * 3", "-2 ** 2", "2 ** -1", "2 ** 3 ** 0.5", "1 + 2 * (3 - 1) ** 2", "1e-2 + .5"]
)
def test_arithmetic_has_the_usual_precedence(formula):
    assert bn.fit(f"m ~ Normal({formula}, 1)").exact("m").mean() == pytest.approx(eval(formula))


@pytest.mark.parametrize("value", [3, np.float32(3), np.array(3.0)])
def test_constants_are_part_of_the_network(value):
    net = bn.Network("m ~ Normal(centre, 1)", constants={"centre": value})
    assert bn.Network(str(net)) == net and bn.fit(net).exact("m").mean() == 3


@pytest.mark.parametrize("value", [np.nan, 10**400, [], [[1], []], None, {}, 1j], ids=lambda v: type(v).__name__)
def test_a_constant_must_be_finite_numbers(value):
    with pytest.raises(bn.SpecError, match="finite number"):
        bn.Network("m ~ Normal(centre, 1)", constants={"centre": value})


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("a -> b\nc -> ? d", r"Line 2, column 6: unexpected '\?'"),
        ("x ~ Normal(0, 1", "Line 1, column 16.*close every bracket"),
        ("y = x ^ 2", r"power as \*\*"),
        ("M. Work -> b", "backticks"),
        ("a -> b -> c -> a", "a -> b -> c -> a"),
        ("x ~ Normal(y, 1); y = 2 * x", "cycle: x -> y -> x"),
        ("x ~ Normall(0, 1)", "Did you mean 'Normal'"),
        ("x ~ Normal(0, sigma=1)", "no argument 'sigma'"),
        ("x ~ Normal(0, 1, var=2)", "given twice"),
        ("x ~ Beta(1)", "lacks an argument"),
        ("x = exq(1)", "Did you mean 'exp'"),
        ("x = __import__('os')", "no function"),
        ("x ~ Flat\nx ~ Flat", "Line 2.*defined twice"),
        ("a in {x, x}", "repeat a label"),
        ("a in {x, y}; a in {y, x}", "declared twice"),
        ("t ~ Dirichlet({a: 1, a: 2})", "repeats a label"),
        ("a -> b; b -- c", "either directed or undirected"),
        ("a -> alice; theta_alce[a] ~ Beta(1, 1)", "Did you mean 'theta_alice'"),
        ("mu ~ Normal(0, 1); plate r { y ~ Normal(nu, 1) }", "Nothing uses 'mu'"),
        ("a -> y; plate r { y ~ Normal(0, 1) }", "does not use it"),
        ("plate coin { coin ~ Bernoulli(0.5) }", "plate of its own name"),
        ("y in {0, 1}; plate r { y ~ Normal(0, 1) }", "Normal node has none"),
        ("plate a { plate b { x } }; plate c { plate b { y } }", "two different ways"),
        ("# nothing", "no nodes"),
    ],
)
def test_a_wrong_spec_is_refused_with_the_cause(spec, message):
    with pytest.raises(bn.SpecError, match=message):
        bn.Network(spec)


def names(letter, count):
    return ", ".join(f"{letter}{i}" for i in range(count))


@pytest.mark.parametrize(
    "make",
    [
        lambda: " " * 20_000_001,
        lambda: "x = " + "(" * 100_000,
        lambda: "x = " + "- " * 5000 + "y",
        lambda: "x = " + "y ** " * 5000 + "y",
        lambda: "".join(f"plate p{i} {{" for i in range(5000)),
        lambda: f"{names('a', 1000)} -> {names('b', 1000)}",
        lambda: f"{names('a', 5000)} -> b",
        lambda: f"clique {names('a', 5000)}",
        lambda: "x0 ~ Normal(0, 1);" + ";".join(f"x{i + 1} = x{i} + 1" for i in range(300)),
    ],
)
def test_past_a_limit_is_refused(make):
    with pytest.raises(bn.LimitError):
        bn.compile(make())


def test_a_long_sum_is_not_deep():
    post = bn.fit("m ~ Normal(0, 1); plate r { y ~ Normal(" + " + ".join(["m"] * 2000) + ", 2000) }", {"y": [2000.0]})
    assert post.exact("m").mean() == pytest.approx(0.5)


def test_a_missing_file_is_a_file_error(tmp_path):
    with pytest.raises(bn.FileError):
        bn.Network(Path(tmp_path / "absent.bn"))
