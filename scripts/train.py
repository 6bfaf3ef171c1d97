"""The same as `staging train`."""

import sys

from staging.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
