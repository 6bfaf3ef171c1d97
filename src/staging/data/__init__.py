"""From files to the training rows of a split."""
