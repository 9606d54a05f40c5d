"""What a fit gives: posteriors, point estimates, scores, and the calls that make them."""
