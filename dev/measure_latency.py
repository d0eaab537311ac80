#!/usr/bin/env python3
"""Measure the latency of exported models in ONNX Runtime, on one thread of the CPU and against the first file."""

import argparse
import time

import numpy as np
import onnxruntime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", help="ONNX files of `mmseg-tapadl export`")
    parser.add_argument("--size", nargs=2, type=int, default=(180, 240), metavar=("HEIGHT", "WIDTH"))
    parser.add_argument("--repeats", type=int, default=50)
    args = parser.parse_args()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    sessions = [onnxruntime.InferenceSession(file, options) for file in args.files]
    image = np.random.default_rng(0).uniform(0, 255, (1, 3, *args.size)).astype(np.float32)
    seconds = np.empty((args.repeats, len(sessions)))
    for repeat, index in np.ndindex(seconds.shape):  # in turns, so that a busy spell slows all alike
        start = time.process_time()
        sessions[index].run(None, {"image": image})
        seconds[repeat, index] = time.process_time() - start
    medians = np.median(seconds, axis=0)
    for file, median in zip(args.files, medians, strict=True):
        print(f"{file}: {1000 * median:.1f} ms, {median / medians[0]:.2f} of the first")


if __name__ == "__main__":
    main()
