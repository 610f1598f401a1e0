"""`python -m kernodeck`: the default target is this very interpreter."""

import os
import sys

if __name__ == "__main__":
    # Python put the current folder first, and a json.py there is a fault that we diagnose.
    if os.path.abspath(sys.path[0]) == os.path.abspath("."):
        sys.path.append(sys.path.pop(0))

    from kernodeck._cli import main

    main(as_module=True)
