"""Any data set under adversarial attacks: which attacks make up a score, and each image's worst case among them."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from torch import Tensor

from mmseg_tapadl.attacks import Attack
from mmseg_tapadl.attacks.ball import NORMS
from mmseg_tapadl.attacks.run import SEA_RUNS
from mmseg_tapadl.attacks.target import Target
from mmseg_tapadl.benchmarks.base import Record, Records
from mmseg_tapadl.benchmarks.intervals import resampled_sums
from mmseg_tapadl.benchmarks.iou import class_iou, defined_mean, mean_iou, pixel_accuracy
from mmseg_tapadl.benchmarks.options import option
from mmseg_tapadl.benchmarks.result import Breakdown, Curves, Result, labelled
from mmseg_tapadl.benchmarks.segmentation.base import Item, Segmentation
from mmseg_tapadl.corruptions.apply import image_seed
from mmseg_tapadl.datasets.images import IGNORE
from mmseg_tapadl.errors import InputError, check_choice
from mmseg_tapadl.inference import Predictor
from mmseg_tapadl.inference.prediction import resized
from mmseg_tapadl.inference.views import View, other_step

_SETTINGS = ("seed", "norm", "steps", "step_size")
_FORWARD = 0.4  # a forward pass's share of the time of one with its backward pass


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


def choose_protocol(options: "Adversarial.Options") -> Protocol:
    """The named protocol, with any given attacks, radii and steps in place of its own."""
    check_choice(f"For the protocol {options.protocol}, --norm", options.norm, PROTOCOLS[options.protocol])
    own = PROTOCOLS[options.protocol][options.norm]
    attacks, radii = options.attacks or own.attacks, options.radii or own.radii
    if not all(0 <= radius <= (255 if options.norm == "linf" else 1e6) for radius in radii):
        raise InputError(f"--radii takes grey levels from 0 to 255, such as 0.5 2 8, and not {list(radii)}.")
    if 0 < (most := max(radii)) < _LEAST:
        raise InputError(f"--radii is in grey levels, so write 8 for 8 / 255. A radius of {most:g} changes nothing.")
    runs = dict.fromkeys(run for each in attacks for run in (SEA_RUNS if each == "sea" else [each]))
    radii = tuple(sorted({float(f"{radius:g}") for radius in radii}))  # as they stand in the sets' names
    attacks = own.attacks if runs.keys() == set(own.attacks) else tuple(runs)
    return Protocol(attacks, radii, own.step_size, options.steps)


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


class Adversarial(Segmentation):
    """The config's test set as the sets `clean` and `<attack>/<radius>`, attacked after the pipeline's resize.

    Each image is attacked alone and from a seed of its own, so no other image changes its result.
    """

    @dataclass(frozen=True)
    class Options(Segmentation.Options):
        unsupported = ("tta", "amp", "amp_dtype", "compile", "batch_size")

        protocol: str = option(
            "curve", f"the set of attacks and budgets: {', '.join(PROTOCOLS)} (default: curve)", choices=PROTOCOLS
        )
        attacks: Sequence[str] | None = option(None, "use only these: pgd, segpgd, cospgd, sea and noise", selects=True)
        radii: Sequence[float] | None = option(None, "the perturbation budgets (epsilon) out of 255", selects=True)
        norm: str = option("linf", f"the norm of the budget: {' or '.join(NORMS)} (default: linf)", choices=NORMS)
        steps: int | None = option(None, "the iterations of each attack (default: 20; sea: 300)", least=1)
        seed: int = option(0, "the random seed (default: 0)")

    options: Options
    costly = changes_images = True

    def __init__(self, cfg: Config, options: Options) -> None:
        self.chosen = choose_protocol(options)
        self.attacks = attacks_of(self.chosen, options.norm)
        super().__init__(cfg, options)
        step = next(filter(None, map(other_step, self.samples.pipelines)), None)
        if step or self.input_shape is None:
            raise InputError(f"An attack cannot pass through the test pipeline's `{step or 'TestTimeAug'}`. Remove it.")
        self.batch_size = 1
        self.sets = dict.fromkeys(["clean", *self.attacks], range(len(self.samples)))
        steps = {attack.method: attack.steps for attack in self.attacks.values()}
        self.settings |= dict(steps=steps, step_size=self.chosen.step_size)

    def check_model(self, model: Predictor) -> None:
        super().check_model(model)
        self._attacked(model, Attack("pgd", 0), self.load("clean", 0), 0)  # which refuses one without a gradient

    def set_identity(self, name: str) -> dict[str, Any]:
        identity = super().set_identity(name) | dict(protocol=None)
        if name == "clean":
            return identity | dict.fromkeys(_SETTINGS) | dict(benchmark="Clean")
        return identity | vars(self.attacks[name])

    def seconds(self, model: Predictor, counts: Mapping[str, int]) -> float:
        item, start = self.load("clean", 0), time.perf_counter()
        self._attacked(model, Attack("pgd", 1 / 255, steps=2), item, 0).cpu()
        one_pass = (time.perf_counter() - start) / 2
        passes = {name: max(1, attack.passes) for name, attack in self.attacks.items()}
        return one_pass * sum((passes.get(name, 0) + _FORWARD) * count for name, count in counts.items())

    def score(self, model: Predictor, name: str, items: list) -> list[Record]:
        if attack := self.attacks.get(name):
            (item,) = items
            seed = image_seed(self.options.seed, item.views[0].meta["img_path"], attack.method, attack.radius)
            items = [item._replace(views=[View(self._attacked(model, attack, item, seed), item.views[0].meta)])]
        return super().score(model, name, items)

    def _attacked(self, model: Predictor, attack: Attack, item: Item, seed: int) -> Tensor:
        """The attacked view. Only the change passes through the range from 0 to 1, so no change is exactly none."""
        bgr, meta = item.views[0].bgr.to(model.device), item.views[0].meta
        clean = bgr[None] / 255

        def moved(pixels: Tensor) -> Tensor:
            return bgr + 255 * (pixels - clean)[0]

        def forward(model: Predictor, pixels: Tensor) -> Tensor:
            return resized(model.image_logits([[View(moved(pixels), meta)]]), item.label.shape, model.align_corners)

        class_pixels = self._class_pixels if attack.method == "sea-balanced" else None
        with _one_thread(model.device):
            return moved(attack(Target(model, forward, item.label[None]), clean, seed, class_pixels)).clamp_(0, 255)

    @cached_property
    def _class_pixels(self) -> Tensor:
        return torch.from_numpy(np.pad(self.label_counts().sum(0), (0, IGNORE + 1 - len(self.samples.classes))))

    def summarise(self, records: Records) -> Result:
        protocol, norm = self.options.protocol, self.options.norm
        result = self.new_result(records, f", attacked ({protocol} protocol, {norm})", list(self.attacks))
        result.partial |= self.attacks != attacks_of(PROTOCOLS[protocol][norm], norm)
        result.settings["attack"] = {key: self.settings[key] for key in _SETTINGS}
        radii, worst = {}, {}
        for radius in (f"{radius:g}" for radius in self.chosen.radii):
            counts = np.stack([records(f"{method}/{radius}")["counts"] for method in self.chosen.attacks])
            worst[radius] = counts[worst_case(counts), np.arange(counts.shape[1])]
            radii[radius] = dict(
                mIoU=float(mean_iou(worst[radius].sum(0))),
                image_accuracy=float(defined_mean(pixel_accuracy(counts).min(0))),
                attacks={method: result.sets[f"{method}/{radius}"]["mIoU"] for method in self.chosen.attacks},
            )
        result.details["radii"] = radii
        by_radius = {f"radius {radius}": mean_iou(resampled_sums(counts)) for radius, counts in worst.items()}
        by_set = {name: self.resampled(name, records(name)["counts"]) for name in self.sets}
        scores = dict(mIoU=np.mean(list(by_radius.values()), 0), clean_mIoU=by_set.pop("clean"))
        if protocol == "semsegbench":
            scores = dict(ReM=np.min(list(by_set.values()), 0), **scores)
        result.scores = labelled(scores)

        counts = np.stack(list(worst.values()))  # (radii, images, 3, classes)
        overall = self.mean_scores([result.sets[name] for name in self.attacks])
        overall["aAcc"] = float(pixel_accuracy(counts.sum(1)).mean())
        overall["IoU"] = self.by_class(defined_mean(class_iou(counts.sum(1))))
        self.add_details(result, overall, records, list(self.attacks), lambda metric: metric(counts).mean(0))
        present(result, by_radius | by_set)
        return result


def present(result: Result, parts: Mapping[str, Any]) -> None:
    """Add the tables and texts for a result's `radii`. `parts` holds the resampled mIoU of each radius and set."""
    radii, attack = result.details["radii"], result.settings["attack"]
    result.scores["mIoU"].label = "attacked mIoU"
    columns = {
        radius: {method: parts[f"{method}/{radius}"] for method in row["attacks"]} | {"worst case": row["mIoU"]}
        for radius, row in radii.items()
    }
    clean, caption = result.scores["clean_mIoU"].value, "A radius is in grey levels, of which a pixel has 255."
    result.curves.append(Curves("attack", columns, caption, metric="mIoU", step="radius", clean=clean))
    worst = {
        "worst-case mIoU": {f"radius {radius}": parts[f"radius {radius}"] for radius in radii},
        "worst-case accuracy": {f"radius {radius}": row["image_accuracy"] for radius, row in radii.items()},
    }
    result.breakdowns += [Breakdown("radius", worst), Breakdown("class", dict(IoU=result.details["IoU"]))]
    result.facts.append(", ".join(f"{name} with {steps} steps" for name, steps in attack["steps"].items()))
    result.facts.append(f"{attack['norm']} radius {', '.join(radii)} of 255")
    result.notes.append("The attacked mIoU takes each image's strongest attack, and is the mean over the radii.")
    result.notes.append("The confidence metrics are means over the attacked sets.")


@contextmanager
def _one_thread(device: torch.device) -> Iterator[None]:
    """Use one thread on a CPU, whose sums depend on their number. An attack blows up a gradient's last digit."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if device.type == "cpu" else threads)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
