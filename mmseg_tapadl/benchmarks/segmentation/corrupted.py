"""Any data set under the corruptions of Cityscapes-C."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.config import Config

from mmseg_tapadl.benchmarks import corruption_grid
from mmseg_tapadl.benchmarks.base import Records
from mmseg_tapadl.benchmarks.corruption_grid import CORRUPTION_SETTINGS, CorruptedOnTheFly, CorruptionOptions
from mmseg_tapadl.benchmarks.iou import class_iou, percent
from mmseg_tapadl.benchmarks.options import flag, option
from mmseg_tapadl.benchmarks.result import Breakdown, Result, labelled
from mmseg_tapadl.benchmarks.segmentation.base import Segmentation, cityscapes_for_acdc
from mmseg_tapadl.corruptions import PROTOCOLS, choose_sets, protocol_mean
from mmseg_tapadl.corruptions.protocols import QUICK, SHARE, assign_sets, corruption_means, ratio_estimate
from mmseg_tapadl.datasets.samples import change_photo
from mmseg_tapadl.datasets.stored import check_sources, find_stored, read_manifest
from mmseg_tapadl.description import digest, file_hash
from mmseg_tapadl.errors import InputError, check_choice
from mmseg_tapadl.text import cell


class Corrupted(CorruptedOnTheFly, Segmentation):
    """The config's test set as the sets `clean` and `<corruption>/<severity>`, corrupted before any resize.

    With `avoid_acdc`, a config that tests on ACDC is scored on Cityscapes. Under the quick protocol, each corrupted
    set holds a share of the images, and its mIoU is an estimate for all of them.
    """

    @dataclass(frozen=True)
    class Options(CorruptionOptions, Segmentation.Options):
        share: float | None = option(
            None, f"with --protocol quick, the fraction of the corruptions applied to each image (default: {SHARE})"
        )
        draw: int | None = option(
            None, "with --protocol quick, the seed that assigns corruptions to images (default: 0)", least=0
        )
        stored: Path | None = option(
            None, "read corrupted images that are stored in PATH/<corruption>/<severity>/", selects=True
        )
        reference: Path | None = option(
            None, "a reference model's results.json, for the corruption degradation (CD and rCD)", selects=True
        )

    options: Options

    def __init__(self, cfg: Config, options: Options, avoid_acdc: bool = False) -> None:
        protocol = options.protocol or "paper"
        check_choice("--protocol", protocol, (*PROTOCOLS, QUICK))
        self.quick = protocol == QUICK
        if not self.quick and (options.share is not None or options.draw is not None):
            raise InputError("--share and --draw apply only to the quick protocol. Add --protocol quick.")
        self.full_protocol = "paper" if self.quick else protocol
        chosen = choose_sets(self.full_protocol, options.corruptions, options.severities)
        super().__init__(cfg, options, cityscapes_for_acdc(cfg) if avoid_acdc else "")
        self.use_corruptions(options, chosen, range(len(self.samples)), "bgr")
        self.settings["protocol"], self.reference_path = protocol, options.reference
        if self.quick:
            sampling: dict = dict(share=SHARE if options.share is None else options.share, draw=options.draw or 0)
            self.sets |= assign_sets(list(self.corrupted), len(self.samples), **sampling)
            self.settings |= sampling
        self.stored: dict[str, list[Path]] = {}
        self.origin: dict[str, Any] = {}  # of a stored copy
        if options.stored:
            self._open_copy(options.stored)

    def _open_copy(self, root: Path) -> None:
        """Find a stored copy's files. Ours brings its seed and channel order, and another's is known by its files."""
        if manifest := read_manifest(root):
            check_sources(root, manifest, self.samples)
        for key in CORRUPTION_SETTINGS:
            self.settings[key] = manifest[key] if manifest else None
            if (asked := getattr(self.options, key)) not in (None, self.settings[key]):
                raise InputError(
                    f"{flag(key)} {asked} differs from how the stored copy {root} was made. Drop it or --stored."
                )
        self.origin = dict(stored=dict(root=str(root), library=manifest["library"] if manifest else None))
        self.stored = {name: find_stored(root, *pair, self.samples) for name, pair in self.corrupted.items()}
        if not manifest:  # reading a whole copy, some 100 GB, to hash it would double the work
            sizes = {name: [path.stat().st_size for path in paths] for name, paths in self.stored.items()}
            first_files = {name: file_hash(paths[0]) for name, paths in self.stored.items()}
            self.settings["stored"] = digest([sizes, first_files])

    def set_identity(self, name: str) -> dict[str, Any]:
        stamps = [(file.st_size, file.st_mtime_ns) for file in map(Path.stat, self.stored.get(name, ()))]
        return super().set_identity(name) | dict(share=None, draw=None, stored=stamps or None)

    def picture_origin(self, name: str) -> Any:
        origin = super().picture_origin(name)
        if name in self.stored:  # whose stamps depend on --max-images
            origin[-1]["stored"] = self.origin["stored"]
        return origin

    def photo(self, name: str, index: int) -> dict:
        if name in self.stored:
            return self.samples.photo(index, self.stored[name][index])
        state = self.samples.photo(index)
        return state if name == "clean" else change_photo(state, partial(self.corrupt, name, state["img_path"]))

    def summarise(self, records: Records) -> Result:
        how = "quick estimate" if self.quick else f"{self.full_protocol} protocol"
        result = self.new_result(records, f", corrupted ({how})", list(self.corrupted))
        result.settings |= self.origin
        result.partial |= self.chosen != PROTOCOLS[self.full_protocol]
        counts = {name: records(name)["counts"] for name in self.sets}
        by_set = {name: self.resampled(name, own) for name, own in counts.items()}
        clean = by_set.pop("clean")
        if self.quick:
            by_set = {name: self._estimate(name, own, counts["clean"], clean) for name, own in by_set.items()}
            for name, values in by_set.items():
                result.sets[name] |= dict(mIoU=float(values[0]), own_mIoU=result.sets[name]["mIoU"])

        parts, mean = corruption_means(by_set), protocol_mean(by_set)
        rows = corruption_grid.by_corruption(result, self.chosen, "mIoU", self.mean_scores)
        overall = self.mean_scores(list(rows.values()))
        kept = percent(mean, clean)
        scores = dict(mIoU=mean, clean_mIoU=clean)
        scores |= dict(mPC=mean, rPC=kept) if self.full_protocol == "imagenet-c" else dict(retention=kept)
        for name, row in rows.items():
            row["mIoU"] = float(parts[name][0])
        if self.reference:
            for key, ratios in degradation(clean, parts, self.reference["resamples"]).items():
                scores[key] = np.mean(list(ratios.values()), axis=0)
                for name, values in ratios.items():
                    rows[name][key] = float(values[0])
            result.settings["reference"] = {key: self.reference["model"][key] for key in ("name", "weights_sha256")}
        result.scores = labelled(scores)
        if self.quick:
            overall["IoU"] = self._estimated_iou(counts)
            ends = result.scores["retention"].interval
            result.details["estimate"] = dict(interval=[clean[0] * end / 100 for end in ends])

        pixels = self.by_class(counts["clean"][:, 1].sum(0))
        drops = {name: iou - overall["IoU"][name] for name, iou in result.sets["clean"]["IoU"].items() if pixels[name]}
        result.details["class_drops"] = dict(sorted(drops.items(), key=lambda pair: -pair[1]))
        self.add_details(result, overall, records, list(self.corrupted), partial(self._by_image, counts=counts))
        present(result, parts)
        return result

    def _by_image(self, metric: Callable, counts: Mapping[str, np.ndarray]) -> np.ndarray:
        return protocol_mean({name: self.among_all(name, metric(counts[name]), np.nan) for name in self.corrupted})

    def _estimate(self, name: str, own: np.ndarray, clean_counts: np.ndarray, clean: np.ndarray) -> np.ndarray:
        """A quick set's resampled mIoU on all images, from that on its `own`."""
        pair = np.array([own, self.resampled(name, clean_counts[list(self.sets[name])])])
        own, own_clean = np.where(np.isnan(pair), pair[:, :1], pair)  # a resample may lack all images of a set
        return ratio_estimate(own, own_clean, clean)

    def _estimated_iou(self, counts: Mapping[str, np.ndarray]) -> dict[str, float]:
        """Each class's IoU on all images: the share of its clean IoU that it keeps on the quick sets' own images."""
        by_set = {}
        for name in self.corrupted:
            pair = np.array([counts[name].sum(0), counts["clean"][list(self.sets[name])].sum(0)])
            by_set[name] = np.where(pair[0, 1] > 0, class_iou(pair), np.nan)  # where the class is labelled
        own, clean = protocol_mean(by_set)
        return self.by_class(ratio_estimate(own, clean, class_iou(counts["clean"].sum(0))))


def degradation(
    clean: np.ndarray, corrupted: Mapping[str, np.ndarray], reference: Mapping[str, Any]
) -> dict[str, dict[str, np.ndarray]]:
    """Kamann and Rother's `CD` and `rCD` for each corruption, from two models' mIoU as a mean over the severities.

    With D = 100 − mIoU, CD = ΣD / ΣD_ref and rCD = Σ(D − D_clean) / Σ(D_ref − D_ref,clean). The sums run over the
    same severities, so their means give the same ratios.
    """
    other = {name: np.array(values, float) for name, values in reference.items()}
    return dict(
        CD={name: percent(100 - own, 100 - other[name]) for name, own in corrupted.items()},
        rCD={name: percent(clean - own, other["clean_mIoU"] - other[name]) for name, own in corrupted.items()},
    )


def present(result: Result, parts: Mapping[str, Any]) -> None:
    """Add the tables and texts for a result's corruptions and classes."""
    corruption_grid.present(result, parts)
    drops, caption = result.details["class_drops"], "The clean IoU minus its mean under the corruptions."
    result.breakdowns.append(Breakdown("class", {"drop in IoU": drops}, caption, lower_is_better=True))
    if reference := result.settings.get("reference"):
        result.notes.append(f"CD and rCD are relative to {reference['name']}.")
    if estimate := result.details.get("estimate"):
        for key, score in result.scores.items():
            score.estimated = key != "clean_mIoU"
        result.notes.append(
            "On these images, the full protocol's mIoU lies between {} and {}, at 95% confidence. The other intervals "
            "also cover the choice of images.".format(*map(cell, estimate["interval"]))
        )
