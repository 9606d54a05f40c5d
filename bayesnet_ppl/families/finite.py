"""Distributions over labelled states. A value is the code of a state."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import log_expit, log_softmax

from bayesnet_ppl.families.family import COUNT, PROBABILITY, REAL, SIMPLEX, Arguments, Family


def log_probabilities(family: Family, arguments: Arguments) -> np.ndarray:
    """The log probability of every state, along a last axis.

    >>> np.exp(log_probabilities(BERNOULLI, {"p": 0.25})).tolist()
    [0.75, 0.25]
    """
    if "logits" in arguments:
        return log_softmax(arguments["logits"], axis=-1)
    if "logit" in arguments:
        return log_expit(np.multiply.outer(arguments["logit"], [-1.0, 1.0]))
    with np.errstate(divide="ignore"):
        return np.log(probabilities(family, arguments))


def probabilities(family: Family, arguments: Arguments) -> np.ndarray:
    """The probability of every state, along a last axis. Bernoulli speaks of the second state."""
    if "p" not in arguments:
        return np.exp(log_probabilities(family, arguments))
    p = np.asarray(arguments["p"], dtype=float)
    return p if family.takes_vector else np.stack([1 - p, p], axis=-1)


def pick(table: np.ndarray, codes: Any) -> np.ndarray:
    """table[..., codes], with the codes broadcast against the leading axes."""
    shape = np.broadcast_shapes(table.shape[:-1], np.shape(codes))
    index = np.broadcast_to(np.asarray(codes, dtype=np.intp), shape)[..., None]
    return np.take_along_axis(np.broadcast_to(table, (*shape, table.shape[-1])), index, axis=-1)[..., 0]


def draw_states(chances: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Codes drawn in proportion to the last axis of `chances`."""
    edges = np.cumsum(chances, axis=-1)
    return (edges[..., :-1] <= (rng.random(shape) * edges[..., -1])[..., None]).sum(axis=-1)


BERNOULLI: Family = Family(
    "Bernoulli",
    ({"p": PROBABILITY, "logit": REAL},),
    COUNT,
    pymc=lambda p=None, logit=None: ("Bernoulli", {"p": p, "logit_p": logit}),
    density=lambda value, **arguments: pick(log_probabilities(BERNOULLI, arguments), value),
    sampler=lambda rng, shape, **arguments: draw_states(probabilities(BERNOULLI, arguments), shape, rng),
    finite=True,
)
CATEGORICAL: Family = Family(
    "Categorical",
    ({"p": SIMPLEX, "logits": REAL},),
    COUNT,
    pymc=lambda p=None, logits=None: ("Categorical", {"p": p, "logit_p": logits}),
    density=lambda value, **arguments: pick(log_probabilities(CATEGORICAL, arguments), value),
    sampler=lambda rng, shape, **arguments: draw_states(probabilities(CATEGORICAL, arguments), shape, rng),
    finite=True,
    takes_vector=True,
)
FAMILIES = (BERNOULLI, CATEGORICAL)
