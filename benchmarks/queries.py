"""Queries and predictions on ALARM, against pyAgrum. No answer is reused: each timed call has new evidence."""

import itertools
import time

import numpy as np
import pyagrum as gum
from harness import REFERENCE, best_time, extra_megabytes, report

import bayesnet_ppl as bn

PATH = REFERENCE / "networks/alarm.bif"
TARGET, OBSERVED = "HYPOVOLEMIA", ["BP", "CVP", "HRBP", "EXPCO2", "SAO2"]


def intervals(post, rows):
    """An interval over 4,000 draws, against a loop that sets each draw's tables and runs pyAgrum's inference."""
    questions = itertools.cycle(rows[OBSERVED].drop_duplicates().to_dict("records"))
    first, _ = best_time(lambda: post.query(TARGET, next(questions)).interval(), repeats=1)
    times = [best_time(lambda: post.query(TARGET, next(questions)).interval(), repeats=1)[0] for _ in range(21)]
    given, peer, draws = next(questions), gum.loadBN(str(PATH)), post.to_arviz().posterior
    tables = {}
    for node in peer.names():
        theta = draws[f"theta_{node}"].stack(sample=("chain", "draw"))
        order = [f"{name}_state" for name in reversed(peer.cpt(node).names)]
        if order[-1] in theta.dims:
            tables[node] = theta.transpose("sample", *order).to_numpy().copy()
        else:
            second = theta.transpose("sample", *order[:-1]).to_numpy()
            tables[node] = np.stack([1 - second, second], axis=-1)
    start, found = time.perf_counter(), []
    for draw in range(4000):
        for node, table in tables.items():
            peer.cpt(node).fillWith(table[draw].ravel().tolist())
        engine = gum.LazyPropagation(peer)
        engine.setEvidence(given)
        engine.addTarget(TARGET)
        found.append(engine.posterior(TARGET).tolist())
    loop = time.perf_counter() - start
    np.testing.assert_allclose(post.query(TARGET, given).draws, found, atol=1e-9)
    report("Interval of a query, 5 observed, 4,000 draws (median of 21)", np.median(times), "pyAgrum loop", loop, 500)
    print(f"  first call, which makes the draws and imports ArviZ's settings: {first:.3g} s")


def predictions(post, rows):
    """10,000 rows with half their cells missing, against pyAgrum's loop over rows with the same mean tables."""
    rows = rows.drop(columns=TARGET)
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.5)
    ours, found = best_time(lambda: post.predict(rows, TARGET))
    peer = gum.loadBN(str(PATH))
    for node in peer.names():
        table = post.table(node)["mean"]
        shaped = table.to_numpy().reshape(getattr(table.index, "levshape", -1))
        order = [table.index.names.index(name) for name in reversed(peer.cpt(node).names)]
        peer.cpt(node).fillWith(shaped.transpose(order).ravel().tolist())
    evidence = [{k: v for k, v in row.items() if isinstance(v, str)} for row in rows.to_dict("records")]
    engine = gum.LazyPropagation(peer)
    engine.addTarget(TARGET)
    start, expected = time.perf_counter(), []
    for cells in evidence:
        engine.setEvidence(cells)
        expected.append(engine.posterior(TARGET).tolist())
    loop = time.perf_counter() - start
    np.testing.assert_allclose(found, expected, atol=1e-9)
    report("predict, 10,000 rows, half the cells missing", ours, "pyAgrum loop", loop, 10)
    print(f"  extra memory: {extra_megabytes(lambda: post.predict(rows, TARGET)):.0f} MB (limit 1,000)")


if __name__ == "__main__":
    alarm = bn.read(PATH)
    simulated = alarm.simulate(10_000, seed=0)
    posterior = bn.fit(alarm.network, simulated, seed=0)
    intervals(posterior, simulated)
    predictions(posterior, simulated)
