#!/usr/bin/env python3
"""The same as `mmseg-tapadl train`."""

import sys

from mmseg_tapadl.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
