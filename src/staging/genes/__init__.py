"""Association tests, and the lists that follow from them."""
