"""Entry point of `python -m benchmarks`."""

import sys

from .cli import main

if __name__ == "__main__":
    main(sys.argv[1:])
