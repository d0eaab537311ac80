"""The CPU time of an image's corrupted sets, beside that of `imagecorruptions`. It stops if any byte differs.

python dev/measure_corruptions.py street.jpg --size 2048 1024
"""

import argparse
import sys
import time

import cv2
import imagecorruptions
import numpy as np

from mmseg_tapadl.corruptions import PROTOCOLS, choose_sets, corrupt
from mmseg_tapadl.corruptions.apply import image_seed
from mmseg_tapadl.datasets.images import read_photo


def by_library(image: np.ndarray, name: str, corruption: str, severity: int) -> np.ndarray:
    np.random.seed(seed := image_seed(0, name, corruption, severity))
    own_seed = dict(seed=seed) if corruption in ("impulse_noise", "glass_blur") else {}
    return imagecorruptions.corrupt(image, severity, corruption, **own_seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("image")
    parser.add_argument("--size", type=int, nargs=2, default=(2048, 1024), metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--protocol", choices=PROTOCOLS, default="paper")
    parser.add_argument("--corruptions", nargs="+", metavar="NAME")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    image = cv2.resize(read_photo(args.image), args.size, interpolation=cv2.INTER_CUBIC)
    sets, total = choose_sets(args.protocol, args.corruptions), np.zeros(2)
    for corruption in sets:  # both sides import and compile here
        for function in by_library, corrupt:
            function(image[:32, :32].copy(), "small", corruption, 1)

    print(f"{'CPU seconds':18}{'library':>8}{'ours':>8}{'ratio':>8}")
    for corruption, severities in sets.items():
        seconds = np.zeros(2)
        for severity in severities:
            results = []
            for side, function in enumerate((by_library, corrupt)):
                start = time.process_time()
                results.append(function(image, args.image, corruption, severity))
                seconds[side] += time.process_time() - start
            if not np.array_equal(*results):
                sys.exit(f"{corruption} at severity {severity} differs from the library's.")
        total += seconds
        print(f"{corruption:18}{seconds[0]:8.2f}{seconds[1]:8.2f}{seconds[1] / seconds[0]:8.2f}", flush=True)
    print(f"{f'all {sum(map(len, sets.values()))} sets':18}{total[0]:8.2f}{total[1]:8.2f}{total[1] / total[0]:8.2f}")


if __name__ == "__main__":
    main()
