"""From a network and data to a plan: add the θ nodes, split into blocks, route each, lower to PyMC."""
