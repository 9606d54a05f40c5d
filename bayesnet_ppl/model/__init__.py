"""The plate graph bound to data: variables, axes and plates, and the evaluation of their expressions."""
