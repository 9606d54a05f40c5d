"""Rich displays, as HTML and in a real browser."""

import json
import os
import re
import shutil
import subprocess
from html import unescape
from pathlib import Path

import nbformat
import networkx as nx
import pytest
from nbconvert import HTMLExporter

import bayesnet_ppl as bn

NOTEBOOKS = sorted((Path(__file__).resolve().parents[2] / "notebooks").glob("*.ipynb"))
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --dump-dom"""
PROBE = """<script>addEventListener("load", () => {
  const all = selector => [...document.querySelectorAll(".jp-OutputArea " + selector)];
  const visible = element => element.getBoundingClientRect().width > 20;
  document.title = JSON.stringify({
    diagrams: all("img[src^='data:image/svg']").map(image => image.naturalWidth > 50 && visible(image)),
    cells: all(".bn :is(td, th)").filter(visible).map(cell => cell.textContent),
    markup: all(":is(b, i)").length,
  });
});</script>"""


@pytest.fixture
def chromium():
    if (path := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        (pytest.fail if os.environ.get("BAYESNET_REQUIRE_REFERENCE") else pytest.skip)("needs chromium on PATH")
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    return [path, *FLAGS.split(), *["--no-sandbox"] * as_root]


def displays(awkward):
    rows = {awkward[0]: awkward, "y": [0, 1, 0, 1, 0, 1, 0]}
    net = bn.Network([(awkward[0], "y")])
    post = bn.fit(net, rows)
    found = [net, bn.compile(net, rows), post, post.query(awkward[0]), post.evidence(), bn.search(rows)]
    return [*found, bn.structure_posterior(rows, seed=0), bn.estimate(net, rows, "mean")]


def test_an_exported_notebook_shows_its_diagrams_and_tables_and_keeps_labels_as_text(chromium, awkward, tmp_path):
    notebook = nbformat.read(next(path for path in NOTEBOOKS if path.name.startswith("2-")), as_version=4)
    outputs = [nbformat.v4.new_output("display_data", {"text/html": each._repr_html_()}) for each in displays(awkward)]
    notebook.cells.append(nbformat.v4.new_code_cell(outputs=outputs))
    page, _ = HTMLExporter().from_notebook_node(notebook)
    head, body = page.split("</head>")
    head = re.sub(r"<script.*?</script>", "", head, flags=re.DOTALL)  # MathJax and the like, from the network
    (tmp_path / "page.html").write_text(f"{head}{PROBE}</head>{body}", encoding="utf-8")

    command = [*chromium, f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "page.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    seen = json.loads(unescape(re.search(r"<title>(.*?)</title>", dom)[1]))
    assert len(seen["diagrams"]) >= 5 and all(seen["diagrams"])
    assert {"theta_alice[light]", "0.402", *awkward} <= set(seen["cells"])
    assert seen["markup"] == 0


def test_no_display_lets_markup_through(awkward):
    for each in displays(awkward):
        assert "<b>" not in each._repr_html_() and "<i>" not in each._repr_html_()
        assert "<div" not in repr(each)


def test_a_display_has_the_figures_that_tell_an_estimate_from_its_interval():
    post = bn.fit("m ~ Flat(); plate i { x ~ Normal(m, 1) }", {"x": [20241.37] * 100})
    for shown in (repr(post), post._repr_html_()):
        assert all(number in shown for number in ("20241.37", "20241.21", "20241.53"))
    assert "0.999998" in repr(bn.fit("a", {"a": [0, 1], "n": [1, 999_997]}, weights="n").query("a"))


def test_an_explanation_says_which_state_a_parameter_speaks_of(days):
    text = bn.fit("traffic in {light, heavy}; traffic -> alice", days).explain()
    assert "theta_traffic is P(traffic = heavy)." in text and "theta_alice is P(alice = on time | traffic)." in text
    assert "Beta(1, 1)   4 × on time, 6 × late    Beta(5, 7)" in text
    for users in ("a ~ Bernoulli(1 - t)", "a ~ Bernoulli(t); b ~ Bernoulli(t)", "a ~ Binomial(3, t)"):
        assert "meaning" not in bn.compile(f"t ~ Beta(1, 1); plate i {{ {users} }}", {"a": [0], "b": [1]}).explain()


def test_a_large_network_is_abridged():
    net = bn.Network(nx.path_graph(400, nx.DiGraph))
    plan = bn.compile(net, {str(node): [0, 1] for node in range(400)})
    for each in (net, plan):
        assert len(each._repr_html_()) < 5000 and repr(each).count("\n") < 60
    assert plan.explain()._repr_html_().count("<details open>") == 2


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_committed_executed_small_and_free_of_local_paths(path):
    cells = [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell.outputs]
    assert any(kind.startswith("image/") for output in outputs for kind in output.get("data", ()))
    words = "".join(output.get("text", "") + output.get("data", {}).get("text/plain", "") for output in outputs)
    assert not re.search(r"(?<![\w)])/\w+/\w+|[A-Z]:\\", words)
    assert path.stat().st_size < 400_000
