"""The same as `staging train`."""

from staging.cli import run

if __name__ == "__main__":
    run("train")
