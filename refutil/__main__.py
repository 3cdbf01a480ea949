"""`python -m refutil`."""

import sys

from refutil.cli import main

if __name__ == "__main__":
    sys.exit(main())
