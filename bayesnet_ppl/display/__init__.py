"""How things look, in a terminal and in a notebook. It knows nothing of models."""
