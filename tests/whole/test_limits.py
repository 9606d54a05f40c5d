"""Past a stated limit the refusal comes before the work: all of these run under a cap on memory and CPU time."""

import os
import subprocess
import sys

import pytest

pytest.importorskip("resource")

SCRIPT = """
import gzip, resource
import numpy as np, pandas as pd
import bayesnet_ppl as bn

resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (90, 90))
with gzip.open("packed.bif.gz", "wb", compresslevel=1) as file:
    file.write(b" " * 60_000_000)
rows = pd.DataFrame(np.random.default_rng(0).integers(2, size=(60, 41))).add_prefix("x")
wide = [(name, "x40") for name in rows.columns[:40]]
dense = "; ".join(f"x{i} -- x{j}" for i in range(41) for j in range(i)) + "; potentials pairwise"
tasks = {
    "spec size": lambda: bn.Network("a " * 11_000_000),
    "nesting": lambda: bn.Network("x = " + "(" * 100_000 + "1" + ")" * 100_000),
    "signs": lambda: bn.Network("x = " + "- " * 50_000 + "y"),
    "states": lambda: bn.Network("a", states={"a": range(10**10)}),
    "table": lambda: bn.fit(wide, rows).table("x40"),
    "summary": lambda: bn.fit(wide, rows).summary(),
    "draws": lambda: bn.fit(wide, rows).to_arviz(),
    "joint targets": lambda: bn.fit(wide, rows).query(list(rows.columns[:40])),
    "simulated rows": lambda: bn.fit(wide, rows).simulate(10**8),
    "elimination": lambda: bn.estimate(dense, rows),
    "exact search": lambda: bn.search(rows, method="exact"),
    "unpacked size": lambda: bn.read("packed.bif.gz"),
}
for name, task in tasks.items():
    try:
        task()
        print(name, "was not refused")
    except bn.LimitError:
        pass
print("done")
"""


def test_refusals_need_little_memory_and_time(tmp_path):
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, env=one_thread, capture_output=True, text=True)
    assert done.stdout == "done\n", done.stderr
