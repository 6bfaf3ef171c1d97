"""The same as `staging predict`."""

from staging.cli import run

if __name__ == "__main__":
    run("predict")
