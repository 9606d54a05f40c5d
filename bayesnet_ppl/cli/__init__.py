"""The `bayesnet-ppl` command. Each module in `COMMANDS` adds its own subcommands with `register`."""

from __future__ import annotations

import argparse
import json
import sys
import warnings
from collections.abc import Sequence

from bayesnet_ppl.cli import compare, demo, fitting, questions, structure
from bayesnet_ppl.cli.shared import INTERRUPTED, NOT_CONVERGED, REFUSED, plain
from bayesnet_ppl.errors import ConvergenceWarning, Error, Notice

COMMANDS = (fitting, questions, structure, compare, demo)
_EXIT_CODES = "exit codes: 0 done, 1 input refused, 2 wrong usage, 3 done but not converged, 130 interrupted"


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. Results go to standard output; notices and refusals to standard error."""
    parser = argparse.ArgumentParser(
        prog="bayesnet-ppl", description="Fully Bayesian graphical models.", epilog=_EXIT_CODES
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in COMMANDS:
        module.register(commands)
    options = parser.parse_args(argv)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", Notice)
        try:
            output = options.run(options)
        except Error as error:
            print(f"error: {error}", file=sys.stderr)
            if options.json:
                print(json.dumps({"error": str(error), "kind": type(error).__name__}))
            return REFUSED
        except KeyboardInterrupt:
            print("interrupted", file=sys.stderr)
            return INTERRUPTED
    notices = list(dict.fromkeys(str(warning.message) for warning in caught if issubclass(warning.category, Notice)))
    for notice in notices:
        print(f"notice: {notice}", file=sys.stderr)
    print(json.dumps(plain({**output.data, "notices": notices}), indent=2) if options.json else output.text)
    return NOT_CONVERGED if any(issubclass(warning.category, ConvergenceWarning) for warning in caught) else 0
