"""How a fit grows with the rows of a Parquet file, and with the nodes of a network.

Ten times the rows or the nodes should take at most twelve times as long, and 10,000,000 rows of ALARM at most 1 GB.
Each fit of a file runs in a process of its own, so that its peak resident memory is its own.
"""

import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from harness import REFERENCE, best_time

import bayesnet_ppl as bn

ALARM = REFERENCE / "networks" / "alarm.bif"
ROW_GROUP = 1_000_000
MOST_RATIO, MOST_MEGABYTES = 12, 1000


def write_alarm(path, rows):
    """Rows simulated from ALARM, as plain text columns."""
    alarm = bn.read(ALARM)
    schema = pa.schema(dict.fromkeys(alarm.network.graph, pa.string()))
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for seed in range(rows // ROW_GROUP):
            group = alarm.simulate(ROW_GROUP, seed=seed)[schema.names]
            writer.write_table(pa.Table.from_pandas(group, preserve_index=False).cast(schema))


def fit_file(path, repeats):
    arcs = list(bn.read(ALARM).network.graph.edges)
    seconds, post = best_time(lambda: bn.fit(arcs, path), repeats)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return seconds, peak, post.table("HR")["count"].sum()


def in_new_process(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def verdict(value, most):
    return f"target at most {most:,}, {'met' if value <= most else 'SHORT'}"


def rows():
    times = []
    with tempfile.TemporaryDirectory() as folder:
        for count, repeats in ((1_000_000, 3), (10_000_000, 2)):
            path = Path(folder) / "alarm.parquet"
            in_new_process(write_alarm, path, count)
            seconds, peak, counted = in_new_process(fit_file, path, repeats)
            assert counted == count
            times.append(seconds)
            print(f"ALARM, {count:,} rows of Parquet: {seconds:.3g} s, {peak:.0f} MB ({verdict(peak, MOST_MEGABYTES)})")
    print(f"Ten times the rows: {times[1] / times[0]:.3g}x the time ({verdict(times[1] / times[0], MOST_RATIO)})")


def nodes():
    times = []
    for count in (100, 1000):
        rng = np.random.default_rng(0)
        data = pd.DataFrame(rng.integers(3, size=(5000, count)), columns=[f"x{n}" for n in range(count)])
        spec = "\n".join(f"x{p} -> x{n}" for n in range(1, count) for p in rng.choice(n, min(n, 2), replace=False))
        seconds, post = best_time(lambda spec=spec, data=data: bn.fit(spec, data), 5)
        assert len(post.routes) == count
        times.append(seconds)
        print(f"{count:,} nodes with two parents each, 5,000 rows, parsed, compiled and fitted: {seconds:.3g} s")
    print(f"Ten times the nodes: {times[1] / times[0]:.3g}x the time ({verdict(times[1] / times[0], MOST_RATIO)})")


if __name__ == "__main__":
    nodes()
    rows()
