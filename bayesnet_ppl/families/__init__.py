"""The distributions of the notation: parameters, support, density, draws and PyMC constructor."""

import copyreg

from bayesnet_ppl.families import counts, finite, positive, probabilities, real
from bayesnet_ppl.families.family import Family

FAMILIES: dict[str, Family] = {
    family.name: family for module in (finite, counts, real, positive, probabilities) for family in module.FAMILIES
}


def _named(name: str) -> Family:
    return FAMILIES[name]


copyreg.pickle(Family, lambda family: (_named, (family.name,)))  # a fit sent to another process finds the same families

__all__ = ["FAMILIES", "Family"]
