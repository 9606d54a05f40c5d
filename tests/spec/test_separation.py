from itertools import combinations

import networkx as nx
import pytest

import bayesnet_ppl as bn

RADON = bn.Network(
    """
    mu ~ Normal(0, 1); sigma ~ HalfNormal(1)
    plate county { a ~ Normal(mu, 1); plate house { m = 2 * a; y ~ Normal(m, sigma) } }
    """
)


def test_rows_are_dependent_until_theta_is_given():
    arrows = bn.Network("traffic -> alice, bob")
    spelled = bn.compile(arrows, {"traffic": [0, 1], "alice": [0, 1], "bob": [1, 0]}).network
    for net in (arrows, spelled):
        assert not net.d_separated("alice[1]", "alice[2]", given="traffic")
        assert net.d_separated("alice[1]", "alice[2]", given=["traffic", "theta_alice"])
        assert net.d_separated("theta_alice", "theta_traffic", given=["traffic", "alice", "bob"])
        assert not net.d_separated("theta_alice", "theta_traffic", given="alice")
    assert spelled.markov_blanket("theta_alice") == {"alice", "traffic"}


def test_nested_plates_agree_with_a_large_unrolled_graph():
    ground = nx.DiGraph()
    for county in range(4):
        ground.add_edge("mu", f"a[{county}]")
        for house in range(4):
            ground.add_edges_from((parent, f"y[{county}, {house}]") for parent in ("sigma", f"a[{county}]"))
    asked = ["mu", "sigma", "a[0]", "a[1]", "y[0, 0]", "y[0, 1]", "y[1, 0]"]
    for one, other in combinations(asked, 2):
        rest = [name for name in asked if name not in (one, other)]
        for given in (subset for size in range(3) for subset in combinations(rest, size)):
            assert RADON.d_separated(one, other, list(given)) == nx.is_d_separator(ground, one, other, set(given))


def test_a_plated_name_stands_for_all_its_copies():
    assert RADON.d_separated("mu", "y", given="a")
    assert not RADON.d_separated("mu", "y", given="a[0]")
    assert RADON.markov_blanket("a") == {"mu", "y", "sigma"}


def test_a_function_of_what_is_given_is_given():
    net = bn.Network("a ~ Normal(0, 1); m = 2 * a; x ~ Normal(m, 1); y ~ Normal(m, 1)")
    assert net.d_separated("x", "y", given="a") and not net.d_separated("x", "y")


def test_picking_another_member_joins_the_members():
    spec = "plate team {{ skill ~ Normal(0, 1); y ~ Normal(skill[{}], 1) }}"
    assert bn.Network(spec.format("team")).d_separated("skill[a]", "y[b]")
    assert not bn.Network(spec.format("rival")).d_separated("skill[a]", "y[b]")


def test_rows_of_arrows_may_share_a_member_of_a_pooled_table():
    net = bn.Network("plate hospital { theta_y ~ Beta(1, 1) }; y")
    assert not net.d_separated("y[1]", "y[2]")


def test_wrong_questions():
    with pytest.raises(bn.QueryError, match="Did you mean 'sigma'"):
        RADON.d_separated("mu", "sigm")
    with pytest.raises(bn.QueryError, match="two sides"):
        RADON.d_separated("y", "y")
    with pytest.raises(bn.QueryError, match="too many labels"):
        RADON.d_separated("mu[1]", "y")
    with pytest.raises(bn.LimitError):
        bn.Network("".join(f"plate p{i} {{" for i in range(40)) + "x; y" + "}" * 40).d_separated("x", "y")
