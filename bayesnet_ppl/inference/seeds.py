"""From whatever `seed=` takes to independent streams of random numbers."""

from __future__ import annotations

import numpy as np

from bayesnet_ppl.errors import check_count

type Seed = int | np.random.Generator | None


def entropy(seed: Seed) -> int:
    """A whole number that stands for the seed; a new one if there is none."""
    if seed is None or isinstance(seed, np.random.Generator):
        return int(np.random.default_rng(seed).integers(2**63))
    check_count("seed", seed, least=0)
    return int(seed)


def stream(seed: int, *purpose: int | str) -> np.random.SeedSequence:
    """The stream of a seed that is kept for one purpose.

    >>> bool(stream(1, "nuts").generate_state(1) == stream(1, "prior").generate_state(1))
    False
    """
    keys = [part if isinstance(part, int) else int.from_bytes(part.encode(errors="replace")) for part in purpose]
    return np.random.SeedSequence(seed, spawn_key=keys)


def generator(seed: int, *purpose: int | str) -> np.random.Generator:
    """A generator on `stream(seed, *purpose)`."""
    return np.random.default_rng(stream(seed, *purpose))
