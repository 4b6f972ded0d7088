"""The entry point, which clears the environment before NumPy can read it."""

import os
import sys

if __name__ == "__main__":
    # These slow the peers and every import.
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE"):
        os.environ.pop(variable, None)
    sys.dont_write_bytecode = False

    from benchmarks.command import main

    sys.exit(main())
