"""The distributions of the notation: parameters, support, density, draws and PyMC constructor."""

from bayesnet_ppl.families import counts, finite, positive, probabilities, real
from bayesnet_ppl.families.family import Family

FAMILIES: dict[str, Family] = {
    family.name: family for module in (finite, counts, real, positive, probabilities) for family in module.FAMILIES
}

__all__ = ["FAMILIES", "Family"]
