import json

import pytest

from bayesnet_ppl.cli import main


@pytest.fixture
def run(tmp_path, capsys):
    def run(command, spec, rows, *options):
        (tmp_path / "net.bn").write_text(spec)
        (tmp_path / "rows.csv").write_text(rows)
        code = main([command, str(tmp_path / "net.bn"), str(tmp_path / "rows.csv"), *options])
        return code, *capsys.readouterr()

    return run


def test_fit_prints_the_summary_and_the_evidence(run):
    code, out, err = run("fit", "coin", "coin,n\nheads,7\ntails,3\n", "--weights", "n")
    assert (code, err) == (0, "") and "theta_coin" in out and "-7.185387" in out


def test_json_is_strict_json(run):
    code, out, _ = run("fit", "a -> b", "a,b\n0,x\n1,y\n1,y\n", "--json", "--prob", "0.5")
    result = json.loads(out, parse_constant=pytest.fail)
    assert code == 0 and result["diagnostics"]["ok"] and set(result["routes"].values()) == {"closed form"}
    row = next(row for row in result["summary"] if row["parameter"] == "theta_b[1]")
    assert (row["mean"], row["lower"]) == pytest.approx((0.75, 0.25 ** (1 / 3)))


def test_explain_samples_nothing(run):
    code, out, _ = run("explain", "s ~ HalfNormal(1); plate r { y ~ Normal(0, s) }", "y\n0.5\n", "--json")
    assert code == 0 and json.loads(out)["routes"] == {"s": "nuts"}


@pytest.mark.parametrize(("spec", "words"), [("a -> ", "Line 1, column"), ("a -> bb", "Did you mean 'b'")])
def test_a_refusal_goes_to_standard_error(run, spec, words):
    code, out, err = run("fit", spec, "a,b\n0,1\n1,0\n")
    assert (code, out) == (1, "") and words in err and "Traceback" not in err
    assert words in json.loads(run("fit", spec, "a,b\n0,1\n1,0\n", "--json")[1])["error"]


def test_a_notice_does_not_fail(run):
    code, _, err = run("fit", "a", "a\nok\nok\n")
    assert code == 0 and err.startswith("notice:")


def test_a_missing_file_is_refused(tmp_path, capsys):
    assert main(["fit", str(tmp_path / "absent.bn")]) == 1 and "absent.bn" in capsys.readouterr().err


@pytest.mark.parametrize(("arguments", "code"), [(["--help"], 0), (["fit", "--help"], 0), ([], 2), (["fit"], 2)])
def test_usage(arguments, code, capsys):
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    assert stop.value.code == code and "usage:" in "".join(capsys.readouterr())


def test_a_mark_can_be_missing_in_one_column_and_a_state_in_another(run):
    spec, rows = "region in {EU, NA}; region -> sold", "region\tsold\nNA\tyes\nEU\tNA\nNA\tno\n"
    code, _, err = run("fit", spec, rows)
    assert code == 1 and "--missing NA" in err
    code, out, _ = run("fit", spec, rows, "--missing-in", "sold=NA", "--separator", r"\t", "--json")
    means = {row["parameter"]: row["mean"] for row in json.loads(out)["summary"]}
    assert code == 0 and means["theta_region"] == pytest.approx(3 / 5)


def test_an_empty_mark_says_that_na_is_a_state(run):
    assert run("fit", "region", "region\nNA\nEU\n", "--missing", "")[0] == 0


def test_a_saved_fit_answers_and_is_not_fitted_again(run, tmp_path, capsys):
    saved = str(tmp_path / "fit.nc")
    assert run("fit", "coin", "coin,n\nheads,7\ntails,3\n", "--weights", "n", "--save", saved)[0] == 0
    assert main(["query", saved, "--target", "coin"]) == 0 and "0.666" in capsys.readouterr().out
    assert main(["query", saved, "--target", "coin", "--draws", "50"]) == 1
    assert "--draws does not apply" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "words"), [("fit.csv", "must end in .nc"), ("absent/fit.nc", "no folder")])
def test_the_place_to_save_is_checked_before_the_work(run, tmp_path, capsys, name, words):
    with pytest.raises(SystemExit, match="2"):
        run("fit", "a -> ", "a\n1\n", "--save", str(tmp_path / name))
    assert words in capsys.readouterr().err


def test_predictions_say_when_they_no_longer_line_up_with_the_file(run, tmp_path):
    (tmp_path / "new.csv").write_text("a\nx\n\ny\n")
    code, out, err = run("predict", "a -> b", "a,b\nx,0\ny,1\n", "--rows", str(tmp_path / "new.csv"), "--target", "b")
    assert code == 0 and len(out.splitlines()) == 3 and "row 3 is empty" in err
