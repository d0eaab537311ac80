"""Any data set under adversarial attacks."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from torch import Tensor

from mmseg_tapadl.attacks import Attack
from mmseg_tapadl.attacks.ball import NORMS
from mmseg_tapadl.attacks.target import Target
from mmseg_tapadl.benchmarks.base import Record, Records
from mmseg_tapadl.benchmarks.intervals import resampled_sums
from mmseg_tapadl.benchmarks.iou import class_iou, defined_mean, mean_iou, pixel_accuracy
from mmseg_tapadl.benchmarks.options import option
from mmseg_tapadl.benchmarks.result import Breakdown, Curves, Result, labelled
from mmseg_tapadl.benchmarks.segmentation.attack_protocols import PROTOCOLS, attacks_of, choose_protocol, worst_case
from mmseg_tapadl.benchmarks.segmentation.base import Item, Segmentation
from mmseg_tapadl.corruptions.apply import image_seed
from mmseg_tapadl.datasets.images import IGNORE
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.inference import Predictor
from mmseg_tapadl.inference.prediction import resized
from mmseg_tapadl.inference.views import View, other_step

_SETTINGS = ("seed", "norm", "steps", "step_size")
_FORWARD = 0.4  # a forward pass's share of the time of one with its backward pass


class Adversarial(Segmentation):
    """The config's test set as the sets `clean` and `<attack>/<radius>`, attacked after the pipeline's resize.

    Each image is attacked alone and from a seed of its own, so no other image changes its result.
    """

    @dataclass(frozen=True)
    class Options(Segmentation.Options):
        unsupported = ("tta", "amp", "amp_dtype", "compile", "batch_size")

        protocol: str = option("curve", f"{', '.join(PROTOCOLS)} (default: curve)", choices=PROTOCOLS)
        attacks: Sequence[str] | None = option(None, "of pgd, segpgd, cospgd, sea and noise", selects=True)
        radii: Sequence[float] | None = option(None, "in grey levels, so 8 stands for 8 / 255", selects=True)
        norm: str = option("linf", f"{' or '.join(NORMS)} (default: linf)", choices=NORMS)
        steps: int | None = option(None, "of each attack (default: 20; sea: 300)", least=1)
        seed: int = option(0, "of the attacks (default: 0)")

    options: Options
    costly = changes_images = True

    def __init__(self, cfg: Config, options: Options) -> None:
        self.chosen = choose_protocol(options.protocol, options.norm, options.attacks, options.radii, options.steps)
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
        passes = {name: max(1, attack.passes) for name, attack in self.attacks.items()}
        return (
            (time.perf_counter() - start) / 2 * sum((passes.get(name, 0) + _FORWARD) * n for name, n in counts.items())
        )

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
        by_set = {name: mean_iou(resampled_sums(records(name)["counts"])) for name in self.sets}
        scores = dict(mIoU=np.mean(list(by_radius.values()), 0), clean_mIoU=by_set.pop("clean"))
        if protocol == "semsegbench":
            scores = dict(ReM=np.min(list(by_set.values()), 0), **scores)
        result.scores = labelled(scores)

        counts = np.stack(list(worst.values()))  # (radii, images, 3, classes)
        overall = self.mean_scores([result.sets[name] for name in self.attacks])
        overall["aAcc"] = float(pixel_accuracy(counts.sum(1)).mean())
        overall["IoU"] = self.by_class(defined_mean(class_iou(counts.sum(1))))
        self.add_details(
            result,
            overall,
            map(records, self.attacks),
            mIoU=mean_iou(counts).mean(0),
            aAcc=pixel_accuracy(counts).mean(0),
            clean_mIoU=mean_iou(records("clean")["counts"]),
        )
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
    result.curves.append(Curves("mIoU", "attack", "radius", columns, clean, caption))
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
    """A CPU's sums depend on its number of threads, and an attack blows up the last digit of a gradient."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if device.type == "cpu" else threads)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
