"""95% percentile intervals, by bootstrap over images.

The resamples depend only on the number of images. So they are the same for every corruption and every model, and a
result that keeps its score on each resample holds all that a paired interval needs.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import special

from mmseg_tapadl.benchmarks.identity import why_incomparable
from mmseg_tapadl.benchmarks.result import Score, percentiles, stored_score
from mmseg_tapadl.errors import InputError

RESAMPLES = 1000
_BLOCK = 50


def resampled_sums(values: np.ndarray) -> np.ndarray:
    """(images, ...) -> (1 + RESAMPLES, ...): the sum over all images, then over each resample of them."""
    count = len(values)
    flat = values.reshape(count, -1).astype(np.float64)
    generator = np.random.RandomState(0)  # unlike `default_rng`, its stream is frozen across NumPy's releases
    sums = [flat.sum(0, keepdims=True)]
    for _ in range(RESAMPLES // _BLOCK):
        drawn = generator.randint(count, size=(_BLOCK, count), dtype=np.int32) + count * np.arange(_BLOCK)[:, None]
        sums.append(np.bincount(drawn.ravel(), minlength=_BLOCK * count).reshape(_BLOCK, count) @ flat)
    return np.concatenate(sums).reshape(-1, *values.shape[1:])


def paired_interval(first: Mapping, second: Mapping, score: str | None = None) -> tuple[float, float, float]:
    """(difference, low, high) of `first` minus `second`, two entries of `read_result`, in their main score or another.

    The difference is real at the 95% level if the interval leaves out 0. It covers the choice of images, not of
    training seeds. A score of a single image has no interval, so its `low` and `high` are NaN.
    """
    score = score or first["headline"][0]
    if reason := why_incomparable(first, second, score):
        raise InputError(f"These results cannot be paired: {reason}. Score both models with the same data and flags.")
    if score not in first["resamples"] or score not in second["resamples"]:
        raise InputError(f"{score} is not in both results. The first has {', '.join(first['resamples'])}.")
    found = difference([stored_score(first, score)], [stored_score(second, score)])
    return found.value, found.interval[0], found.interval[1]


def difference(own: Sequence[Score], baseline: Sequence[Score]) -> Score:
    """The difference of two models' means, each given as one score for each training seed.

    Its interval is over what was repeated. The images give a paired percentile interval. Where both models have
    several seeds, those give Welch's interval, and each end's distance is the root of the two squared distances.
    """
    length = min(len(score.resampled) for score in (*own, *baseline))
    first, second = (np.array([score.values[:length] for score in seeds]) for seeds in (own, baseline))
    gains = first.mean(0) - second.mean(0)
    ends = np.array(percentiles(gains[1:]))
    if min(len(own), len(baseline)) > 1:
        ends = gains[0] + np.hypot(_welch(first[:, 0], second[:, 0]), np.nan_to_num(ends - gains[0])) * (-1, 1)
    return Score(gains[0], interval=ends.tolist(), signed=True)


def _welch(first: np.ndarray, second: np.ndarray) -> float:
    """Half the width of Welch's 95% interval."""
    counts = np.array([len(first), len(second)])
    variances = np.array([first.var(ddof=1), second.var(ddof=1)]) / counts
    if not variances.any():
        return 0.0
    freedom = variances.sum() ** 2 / (variances**2 / (counts - 1)).sum()
    return float(special.stdtrit(freedom, 0.975) * np.sqrt(variances.sum()))
