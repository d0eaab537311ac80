#!/usr/bin/env python3
"""The same as `mmseg-tapadl test`."""

import sys

from mmseg_tapadl.cli import main

if __name__ == "__main__":
    main(["test", *sys.argv[1:]])
