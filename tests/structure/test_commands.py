import json

import pytest

from bayesnet_ppl.cli import main


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.csv").write_text("a,b,n\n0,0,3\n1,1,3\n")
    return tmp_path


def answer(capsys, *arguments):
    assert main([*arguments, "--weights", "n", "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_search_writes_a_network_that_score_reads(folder, capsys):
    found = answer(capsys, "search", "rows.csv", "--tier", "b", "--tier", "a", "--output", "found.bn")
    assert (found["arcs"], found["cpdag"]["undirected"], found["optimal"]) == ([["b", "a"]], [["a", "b"]], True)
    for options in ([], ["--score", "bdeu", "--ess", "1"]):
        score = answer(capsys, "score", "found.bn", "rows.csv", *options)["score"]
        assert score["value"] == pytest.approx(-7.283692) == found["score"]["value"]
        assert set(score["by_node"]) == {"a", "b"}


def test_search_prints_the_graph_and_keeps_constraints(folder, capsys):
    assert main(["search", "rows.csv", "--weights", "n", "--forbidden", "a -- b"]) == 0
    assert "-10.6441 (BDeu(1))" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "words"),
    [(["--ess", "2"], "--ess goes with"), (["--required", "a -> b", "--required", "b -> a"], "cycle")],
)
def test_refusals(folder, capsys, options, words):
    assert main(["search", "rows.csv", *options]) == 1
    assert words in capsys.readouterr().err
