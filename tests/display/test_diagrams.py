import itertools
import subprocess
import sys
from xml.etree import ElementTree

import networkx as nx
import pygraphviz
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesnet_ppl as bn
from bayesnet_ppl.display.diagram import graph_diagram
from bayesnet_ppl.display.numbers import chance
from bayesnet_ppl.display.style import shortened

SVG = "{http://www.w3.org/2000/svg}"


def texts(diagram, kind):
    """The words that the picture shows for each node, cluster or edge."""
    groups = [g for g in ElementTree.fromstring(diagram.to_svg()).iter(SVG + "g") if g.get("class") == kind]
    return [" ".join(text.text.replace("\xa0", " ").strip() for text in g.iter(SVG + "text")) for g in groups]


def arcs(diagram):
    def words(key):
        vertex = diagram.vertices[key]
        return " ".join(filter(None, [vertex.text, vertex.subscript, *(frame.label for frame in vertex.frames[-1:])]))

    return {(words(link.tail), words(link.head)) for link in diagram.links}


def lit(diagram):
    return {(name, *(code for _, code in cell)) for (name, cell), v in diagram.vertices.items() if v.emphasis == "lit"}


def test_a_plan_shows_theta_nodes_plates_and_sizes(days):
    diagram = bn.compile("traffic -> alice", days).diagram()
    assert sorted(texts(diagram, "node")) == ["alice", "traffic", "θ alice", "θ traffic"]
    assert sorted(texts(diagram, "cluster")) == ["row (20)", "traffic (2)"]
    assert {key[0] for key, vertex in diagram.vertices.items() if vertex.shaded} == {"traffic", "alice"}


def test_a_weighted_plate_has_the_size_of_its_counts():
    plan = bn.compile("cp", bn.examples.college_plans(), weights="count")
    assert texts(plan.diagram(), "cluster") == ["row (10,318)"]


def test_plates_nest_in_the_dot_source(radon):
    graph = pygraphviz.AGraph(string=bn.compile(*radon).diagram().to_dot())
    (county,) = (sub for sub in graph.subgraphs() if sub.name and sub.name.startswith("cluster"))
    (house,) = county.subgraphs()
    assert (len(graph), len(county), len(house)) == (8, 4, 3)
    assert "county (3)" in county.graph_attr["label"] and "house (5)" in house.graph_attr["label"]


def test_each_route_has_its_colour_and_its_key(days):
    gappy = days.assign(traffic=days["traffic"].mask(days.index == 0), x=days.index / 7)
    plan = bn.compile("traffic -> alice; bob; s ~ HalfNormal(1); plate day { x ~ Normal(0, s) }", gappy)
    diagram = plan.diagram()
    meaning = dict(diagram.legend)
    assert {key[0]: meaning[v.colour] for key, v in diagram.vertices.items() if v.colour} == plan.routes
    assert set(plan.routes.values()) == {"closed form", "gibbs", "nuts"}


def test_an_unrolled_row_reads_only_its_own_copy(days):
    found = arcs(bn.compile("traffic -> alice", days).diagram(unroll=2, future=True))
    assert {arc for arc in found if arc[0].startswith("θ alice")} == {
        ("θ alice | light", "alice row 0"),
        ("θ alice | heavy", "alice row 1"),
        ("θ alice | light", "alice next row"),
        ("θ alice | heavy", "alice next row"),
    }
    assert ("traffic row 1", "alice row 1") in found and ("traffic row 0", "alice row 1") not in found


def test_a_row_with_a_missing_parent_reads_every_copy(days):
    diagram = bn.compile("traffic -> alice", days.assign(traffic=days["traffic"].mask(days.index == 0))).diagram(
        unroll=1
    )
    assert {("θ alice | light", "alice row 0"), ("θ alice | heavy", "alice row 0")} <= arcs(diagram)
    assert "traffic missing" in texts(diagram, "node")


def test_unrolled_rows_stand_in_their_own_groups(radon):
    found = arcs(bn.compile(*radon).diagram(unroll=3))
    assert {arc for arc in found if arc[0].startswith("a ")} == {
        ("a county x", "m house 0"),
        ("a county y", "m house 1"),
        ("a county x", "m house 2"),
    }


def test_the_future_row_shares_only_the_parameters(days):
    found = arcs(bn.compile("traffic -> alice", days).diagram(future=True))
    assert {arc for arc in found if "next" in arc[1]} == {
        ("θ traffic", "traffic next row"),
        ("θ alice traffic (2)", "alice next row"),
        ("traffic next row", "alice next row"),
    }


def test_the_lit_cells_are_those_that_change_the_posterior(days):
    net, at, rows = bn.compile("traffic -> alice, bob", days).network, {"traffic": "light"}, days.head(4)
    shown = lit(bn.compile(net, rows).diagram(highlight="theta_alice", at=at))
    assert shown == {("theta_alice", 1), ("traffic", 0), ("alice", 0), ("traffic", 2), ("alice", 2)}
    before = bn.fit(net, rows).exact("theta_alice", at).args
    for row, node in itertools.product(range(4), ["alice", "bob"]):
        changed = rows.copy()
        changed.loc[row, node] = "late" if rows.loc[row, node] != "late" else "on time"
        assert (bn.fit(net, changed).exact("theta_alice", at).args != before) == ((node, row) in shown)


def test_a_hyperprior_lights_the_rows_of_every_group(radon):
    shown = lit(bn.compile(*radon).diagram(highlight="a", at={"county": "x"}, unroll=5))
    assert {("level", row) for row in range(5)} <= shown


def test_lines_have_no_arrowheads_and_arcs_show_their_probability(days):
    assert bn.Network("a -- b -- c").diagram().to_dot().count("dir=none") == 2
    assert bn.graphs.cpdag("a, b -> c; d -> e").diagram().to_dot().count("dir=none") == 1
    graphs = bn.structure_posterior(days, seed=0)
    likely = [chance(p, 2) for p in graphs.edge_probabilities.to_numpy().ravel() if p >= 0.1]
    assert likely and sorted(texts(graphs.diagram(), "edge")) == sorted(likely)


def test_the_likelier_of_two_rival_arcs_points_down():
    for likely, unlikely in ("ab", "ba"):
        diagram = graph_diagram("ab", {(unlikely, likely): 0.002, (likely, unlikely): 0.998})
        assert sorted(texts(diagram, "edge")) == ["<.01", ">.99"]
        depth = {
            text.text: float(text.get("y")) for text in ElementTree.fromstring(diagram.to_svg()).iter(SVG + "text")
        }
        assert depth[likely] < depth[unlikely]
        (back,) = (line for line in diagram.to_dot().splitlines() if "dir=back" in line)
        assert "<.01" in back and f"n{'ab'.index(likely)} -> " in back


def test_a_highlighted_copy_is_drawn_although_no_row_drawn_uses_it():
    plan = bn.compile("k -> y", {"k": list("abcdefghij"), "y": [0, 1] * 5})
    diagram = plan.diagram(unroll=2, highlight="theta_y", at={"k": "j"})
    assert lit(diagram) == {("theta_y", 9)} and "None of the rows" in diagram.notes[-1]
    assert "None of the rows" not in plan.diagram(unroll=2, highlight="theta_y", at={"k": "b"}).notes[-1]
    assert sum(name == "theta_y" for name, _ in diagram.vertices) == 3


def test_an_unrolled_cell_keeps_its_figures():
    plan = bn.compile("m ~ Flat(); plate i { x ~ Normal(m, 1) }", {"x": [20241.5, 1 / 3]})
    assert {"x = 20241.5", "x = 0.3333"} <= set(texts(plan.diagram(unroll=2), "node"))


def test_awkward_labels_stay_text(awkward):
    diagram = bn.Network(list(itertools.pairwise(awkward))).diagram()
    assert sorted(texts(diagram, "node")) == sorted(awkward)
    assert len(texts(diagram, "edge")) == len(awkward) - 1
    plan = bn.compile(nx.DiGraph([(awkward[0], "y")]), {awkward[0]: awkward, "y": [0, 1, 0, 1, 0, 1, 0]})
    assert f"{awkward[0]} (7)" in texts(plan.diagram(), "cluster")
    assert {f"{awkward[0]} = {label}" for label in awkward} <= set(texts(plan.diagram(unroll=7), "node"))


@given(st.text(st.sampled_from("<>&\"'\\]N;#x1-=\n\0é{}%"), min_size=1, max_size=12))
def test_any_label_comes_back_from_the_picture(label):
    assert texts(graph_diagram([label]), "node") == [shortened(label)]


def test_files_are_in_the_format_of_their_names(tmp_path):
    diagram = bn.Network("a -> b").diagram()
    for suffix, start in {"svg": b"<svg", "png": b"\x89PNG", "pdf": b"%PDF", "dot": b"digraph"}.items():
        diagram.save(tmp_path / f"net.{suffix}")
        assert (tmp_path / f"net.{suffix}").read_bytes().startswith(start)
    with pytest.raises(bn.FileError, match=r"\.svg"):
        diagram.save(tmp_path / "net.gif")


def test_drawing_needs_no_program_and_no_matplotlib_and_is_silent():
    code = "import sys, bayesnet_ppl as bn; bn.plots; print(bn.Network('a->b').diagram().to_svg(), *sys.modules)"
    run = subprocess.run([sys.executable, "-c", code], env={"PATH": ""}, capture_output=True, text=True, check=True)
    assert run.stdout.startswith("<svg") and "matplotlib" not in run.stdout and not run.stderr


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"highlight": "theta_alic"}, bn.QueryError, "Did you mean 'theta_alice'"),
        ({"highlight": "theta_alice", "at": {"bob": "late"}}, bn.QueryError, "'traffic'"),
        ({"highlight": "theta_alice", "at": {"traffic": "jam"}}, bn.Error, "'jam'"),
        ({"at": {"traffic": "light"}}, bn.MethodError, "highlight="),
        ({"unroll": -1}, bn.MethodError, "unroll"),
    ],
)
def test_bad_options_are_refused(days, options, error, words):
    with pytest.raises(error, match=words):
        bn.compile("traffic -> alice, bob", days).diagram(**options)


def test_a_huge_picture_is_refused():
    with pytest.raises(bn.LimitError, match="1,000 nodes"):
        bn.Network(nx.path_graph(1200, nx.DiGraph)).diagram().to_svg()
    with pytest.raises(bn.LimitError, match="unroll fewer"):
        bn.compile("a", {"a": [0, 1] * 5000}).diagram(unroll=10_000)


@pytest.mark.parametrize("name", ["asia", "alarm"])
def test_no_two_nodes_of_a_standard_network_overlap(reference, name):
    model = bn.read(reference / "networks" / f"{name}.bif")
    plan = bn.compile(model.network, model.simulate(20, seed=0))
    for diagram, count in [(plan.diagram(parameters=False), 1), (plan.diagram(parameters=True), 2)]:
        ellipses = ElementTree.fromstring(diagram.to_svg()).iter(SVG + "ellipse")
        boxes = [[float(ellipse.get(key)) for key in ("cx", "cy", "rx", "ry")] for ellipse in ellipses]
        assert len(boxes) == count * len(plan.routes)
        for (x, y, w, h), (x2, y2, w2, h2) in itertools.combinations(boxes, 2):
            assert abs(x - x2) >= w + w2 or abs(y - y2) >= h + h2
