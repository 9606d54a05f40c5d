"""Small networks with known answers, and brute-force enumeration."""

import itertools

import numpy as np

TRI = """
z ~ Bernoulli(0.5); w ~ Bernoulli(0.5)
x ~ Bernoulli({0: 0.2, 1: 0.8}[z])
y ~ Bernoulli(0.1 + 0.1 * (4 * w + 2 * x + z))
"""


def random_network(rng, most_nodes=6):
    """(states, parents, tables) with nodes in topological order."""
    states, parents, tables = {}, {}, {}
    for i in range(rng.integers(2, most_nodes + 1)):
        name = f"n{i}"
        parents[name] = tuple(other for other in rng.permutation(list(states)).tolist() if rng.random() < 0.5)
        states[name] = tuple("abc"[: rng.integers(2, 4)])
        tables[name] = rng.dirichlet(np.ones(len(states[name])), [len(states[p]) for p in parents[name]])
    return states, parents, tables


def enumerate_joint(states, parents, tables, targets, given=None, do=None, soft=None):
    """The unnormalised joint of the targets, by summing over every configuration."""
    given, do, soft = given or {}, do or {}, soft or {}
    joint = np.zeros([len(states[name]) for name in targets])
    for labels in itertools.product(*states.values()):
        row = dict(zip(states, labels, strict=True))
        if all(row[name] == label for name, label in {**given, **do}.items()):
            code = {name: states[name].index(row[name]) for name in states}
            terms = [tables[n][(*(code[p] for p in parents[n]), code[n])] for n in states if n not in do]
            joint[tuple(code[name] for name in targets)] += np.prod(terms + [soft[n][row[n]] for n in soft])
    return joint
