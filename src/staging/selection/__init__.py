"""One file for each selector, beside the algorithms that they share. All see training rows alone."""
