"""Writing the tables of a run folder from its finished arms."""
