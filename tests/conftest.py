import os

# The suite runs as two workers on two cores, and starts processes of its own.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import mmseg_tapadl  # noqa: F401  (before any test imports mmseg)
