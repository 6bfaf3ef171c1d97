"""The same as `staging predict`."""

import sys

from staging.cli import main

if __name__ == "__main__":
    sys.exit(main(["predict", *sys.argv[1:]]))
