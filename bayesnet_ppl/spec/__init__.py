"""The notation: its grammar, its syntax trees, and the `Network` that they describe."""

from bayesnet_ppl.spec.network import Network, NetworkLike
from bayesnet_ppl.spec.priors import BDeu, LogLinear

__all__ = ["BDeu", "LogLinear", "Network", "NetworkLike"]
