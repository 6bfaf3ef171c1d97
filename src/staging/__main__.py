"""`python -m staging`."""

from staging.cli import run

run()
