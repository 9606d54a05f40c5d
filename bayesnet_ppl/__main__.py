"""`python -m bayesnet_ppl` is the `bayesnet-ppl` command."""

import sys

from bayesnet_ppl.cli import main

if __name__ == "__main__":
    sys.exit(main())
