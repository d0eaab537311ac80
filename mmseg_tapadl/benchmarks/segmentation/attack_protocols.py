"""Which attacks make up a score, and each image's worst case among them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mmseg_tapadl.attacks import Attack
from mmseg_tapadl.attacks.run import SEA_RUNS
from mmseg_tapadl.benchmarks.iou import mean_iou
from mmseg_tapadl.errors import InputError, check_choice


@dataclass(frozen=True)
class Protocol:
    """Attacks and radii. `radii` are in grey levels, of which a pixel has 255, and `step_size` for pixels from 0 to 1.

    Without `steps`, each attack takes its own number.
    """

    attacks: Sequence[str]
    radii: Sequence[float]
    step_size: float | None = None
    steps: int | None = None


_THREE = ("pgd", "segpgd", "cospgd")
_LEAST = 0.1  # grey levels, for the largest radius. Any less was meant for pixels from 0 to 1
PROTOCOLS = {
    "curve": dict(linf=Protocol(_THREE, (0.25, 0.5, 1, 2, 4, 8)), l2=Protocol(_THREE, (16, 32, 64, 128, 256, 512))),
    "semsegbench": dict(linf=Protocol(_THREE, (8,), 0.01), l2=Protocol(_THREE, (64,), 0.1)),
    "sea": dict(linf=Protocol(SEA_RUNS, (8,))),
}


def choose_protocol(
    name: str, norm: str, attacks: Sequence[str] | None, radii: Sequence[float] | None, steps: int | None
) -> Protocol:
    """The named protocol, with any given attacks, radii and steps in place of its own."""
    check_choice("--protocol", name, PROTOCOLS)
    check_choice(f"For the protocol {name}, --norm", norm, PROTOCOLS[name])
    own = PROTOCOLS[name][norm]
    radii = radii or own.radii
    if not all(0 <= radius <= (255 if norm == "linf" else 1e6) for radius in radii):
        raise InputError(f"--radii takes grey levels from 0 to 255, such as 0.5 2 8, and not {list(radii)}.")
    if 0 < max(radii) < _LEAST:
        raise InputError(
            f"--radii is in grey levels, so write 8 for 8 / 255. A radius of {max(radii):g} changes nothing."
        )
    runs = dict.fromkeys(run for each in attacks or own.attacks for run in (SEA_RUNS if each == "sea" else [each]))
    return replace(
        own,
        attacks=own.attacks if runs.keys() == set(own.attacks) else tuple(runs),
        radii=tuple(sorted({float(f"{radius:g}") for radius in radii})),  # as they stand in the sets' names
        steps=steps,
    )


def attacks_of(protocol: Protocol, norm: str) -> dict[str, Attack]:
    """`<attack>/<radius>`, which is a set's name -> the attack, with its number of steps filled in."""
    found = {}
    for radius in protocol.radii:
        for method in protocol.attacks:
            step_size = None if method in SEA_RUNS else protocol.step_size
            attack = Attack(method, radius / 255, protocol.steps, norm, step_size)
            found[f"{method}/{radius:g}"] = replace(attack, steps=attack.steps_taken)
    return found


def worst_case(counts: np.ndarray) -> np.ndarray:
    """(attacks, images, 3, classes) -> for each image the attack that leaves the whole set's mIoU lowest.

    This is SEA's greedy search. It starts from the strongest single attack, so it never ends above any.
    """
    images = counts.shape[1]
    start = int(np.nan_to_num(mean_iou(counts.sum(1)), nan=np.inf).argmin())
    chosen, total, order = np.full(images, start), counts[start].sum(0), np.random.RandomState(0)
    for _ in range(1000):
        before = mean_iou(total)
        for image in order.permutation(images):
            totals = total - counts[chosen[image], image] + counts[:, image]
            scores = mean_iou(totals)
            if scores[best := scores.argmin()] < scores[chosen[image]]:
                chosen[image], total = best, totals[best]
        if not before - mean_iou(total) > 1e-4:
            break
    return chosen
