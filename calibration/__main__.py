"""Calibrate every route. Exits with 1 if any case fails."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from calibration.continuous import Hierarchy, Mixture, Regression
from calibration.discrete import Classes, Cycle, Gaps, Tables
from calibration.pictures import plot_ranks
from calibration.trials import WRONG, run_trials
from calibration.verdict import judge

CASES = {kind.__name__.lower(): kind() for kind in (Tables, Regression, Gaps, Classes, Hierarchy, Mixture, Cycle)}
_TRIALS, _QUICK_TRIALS = 500, 80
_QUICK_OPTIONS = {"chains": 2, "draws": 250}


def main(argv: Sequence[str] | None = None) -> int:
    """Print a table and save a plot for each case."""
    parser = argparse.ArgumentParser(prog="python -m calibration", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", choices=CASES, help=f"any of: {', '.join(CASES)}")
    parser.add_argument("--quick", action="store_true", help="fewer trials and shorter chains")
    parser.add_argument(
        "--trials", type=int, help=f"data sets per case (default {_TRIALS}, or {_QUICK_TRIALS} if quick)"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--wrong", choices=WRONG, help="use a deliberately wrong sampler, which should fail")
    parser.add_argument("--out", type=Path, default=Path("build/calibration"), help="the folder for the plots")
    options = parser.parse_args(argv)
    count = options.trials or (_QUICK_TRIALS if options.quick else _TRIALS)
    failed = []
    for name in options.cases or CASES:
        case, label = CASES[name], f"{name}-{options.wrong}" if options.wrong else name
        trials = run_trials(case, count, options.seed, options.wrong, **(_QUICK_OPTIONS if options.quick else {}))
        verdict, title = judge(trials), f"{label} ({case.route}), {count} trials"
        plot_ranks(title, trials, verdict, options.out / f"{label}.png")
        converged = "" if options.quick else f", {trials['ok'].mean():.1%} with diagnostics ok"
        print(f"{title}{converged}\n{verdict.to_string(float_format='{:.3f}'.format, na_rep='')}\n", flush=True)
        if not verdict["passes"].all():
            failed.append(name)
    print(f"NOT calibrated: {', '.join(failed)}." if failed else "Calibrated.", f"The plots are in {options.out}.")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
