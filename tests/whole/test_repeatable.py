"""The same seed gives the same result under any hash seed and any number of threads."""

import os
import subprocess
import sys

SCRIPT = """
import os, sys, warnings
if sys.argv[1] == "1":
    os.cpu_count = lambda: 1
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
import numpy as np
import bayesnet_ppl as bn
warnings.simplefilter("ignore")
plans = bn.examples.college_plans()
post = bn.fit("sex, ses -> pe; ses, pe -> iq; ses, iq, pe -> cp", plans, weights="count", seed=1)
rows = post.simulate(200, seed=1)
gaps = rows.mask(np.random.default_rng(1).random(rows.shape) < 0.1)
gibbs = bn.fit("ses -> pe -> cp", gaps, draws=200, seed=1)
spec = "mu ~ Normal(0, 5); tau ~ HalfCauchy(5); plate school { theta ~ Normal(mu, tau); y ~ Normal(theta, sigma) }"
schools = bn.fit(spec, bn.examples.eight_schools(), draws=100, seed=1)
for result in (
    rows,
    post.query(["cp", "sex", "iq"], {"pe": "high"}).to_frame(),
    gibbs.summary(),
    gibbs.impute(seed=1).completed(1)[0],
    gibbs.evidence(seed=1).by_node,
    bn.estimate("ses -> pe -> cp", gaps, seed=1).summary(),
    schools.summary(),
    bn.estimate("sex -- ses -- pe -- cp -- sex", rows).summary(),
    bn.structure_posterior(rows, method="mcmc", draws=100, seed=1).edge_probabilities,
):
    print(result.to_csv())
print(bn.search(rows, method="order", seed=1).network, post.explain(), post.diagram().to_dot())
"""


def output(number):
    threads = dict.fromkeys(("PYTHONHASHSEED", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), number)
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, number], env=os.environ | threads, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_hash_seed_and_threads_change_nothing():
    assert output("1") == output("2")
