"""The one way from pixels to classes."""

import copy
import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.model import BaseDataPreprocessor
from torch import Tensor, nn

from mmseg_tapadl import devices
from mmseg_tapadl.checkpoints import ModelRecord
from mmseg_tapadl.checkpoints.record import parse_record
from mmseg_tapadl.config import type_name
from mmseg_tapadl.datasets.annotations.split_record import inline_holdouts
from mmseg_tapadl.datasets.images import check_bit_depth
from mmseg_tapadl.datasets.samples import Samples, class_names
from mmseg_tapadl.description import plain, portable, short_hashes, weights_hash
from mmseg_tapadl.errors import InputError, check_choice
from mmseg_tapadl.inference.classes import Palette, names_and_colours
from mmseg_tapadl.inference.modules import OUTPUTS, as_logits, find_output, fixed_side, normalisation, scores_of
from mmseg_tapadl.inference.prediction import Prediction, Segmented, decide, resized
from mmseg_tapadl.inference.trained import training_facts
from mmseg_tapadl.inference.views import ImageSource, Preparer, View, all_steps, other_step, plain_pipeline
from mmseg_tapadl.inference.windows import Windows
from mmseg_tapadl.models.padding import is_device_error, patch_size, run_padded
from mmseg_tapadl.models.recorded import config_to_record, prediction_settings, require_same_classes

STRIDE = 4  # unless a map is asked for, confidence is taken at every fourth pixel of every fourth row
_MERGED_PIXELS = 2048 * 2048  # views that are all smaller than their image are merged at up to this size
_ODD_SIZE = (129, 129)  # padded to any power of two up to 64, it is no multiple of the next
_compiled = cache(torch.compile)


class Predictor(nn.Module):
    """Any segmentation network, with all that lies between RGB pixels and its logits.

    Args:
        module: takes normalised (N, 3, H, W) RGB. It returns logits at any resolution, as a tensor, as a dict with
            `out`, or as an object with `.logits`. One channel stands for the second of two classes. Transformers'
            MaskFormer, Mask2Former and EoMT, which return a class and a mask for each query, work too.
        classes: their names in the module's order, or a data set's name such as "cityscapes", or their number.
        mean, std: per channel, for pixels from 0 to 1. Values above 1 are taken to be for pixels from 0 to 255.
            Without them the module gets the pixels from 0 to 1.
        scale: `segment` and the benchmarks resize each image to fit these two sides, keeping its proportions.
        window, stride: (height, width) of a sliding window and of its step, which defaults to 3/4 of the window.
        multiple: inputs are padded to a multiple of this, and the logits cropped. The default is a plain ViT's patch.
            A module that fails at an image's size gets the least power of two at which it runs.
        output: what the module ends in: "logits", "sigmoid" or "softmax". By default its first output tells, and one
            that stays within 0 and 1 for no known reason is refused.
        tta: average the probabilities over six sizes and their mirror images.
        amp: run the module in mixed precision: True, "float16" or "bfloat16".
        bit_depth: how many bits of a 16-bit image hold data.

    A subclass for another kind of model replaces `normalise` and `_network`. Inside, pixels are `bgr`, from 0 to
    255, as test pipelines give them, so that no conversion can move a score.
    """

    cfg: Config | None = None  # the config that the model was built from, if any
    align_corners = False
    threshold: float | None = None  # of a head with one channel, where the second class needs less than half
    logit_adjustment: Sequence[float] | None = None  # added to each class's logit as a mask is chosen
    has_confidence = True
    sees_pixels = True
    segments = True  # false for a classifier
    compiled = False  # whether `_network` runs through `torch.compile`
    compiles = True  # whether it can
    source: str | None = None  # the file that it was loaded from
    function_hash: str | None = None  # of the code behind `my_model.py:build`
    cacheable = False  # no code of the user's has held it since it was loaded, so its description tells all

    def __init__(
        self,
        module: nn.Module,
        classes: str | int | Sequence[str],
        mean: Sequence[float] | float | None = None,
        std: Sequence[float] | float | None = None,
        *,
        palette: Palette | None = None,
        scale: Sequence[int] | None = None,
        window: Sequence[int] | None = None,
        stride: Sequence[int] | None = None,
        multiple: int | None = None,
        output: str | None = None,
        tta: bool = False,
        amp: bool | str = False,
        bit_depth: int | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(module, nn.Module):
            raise InputError(f"A Predictor wraps a torch module, not a {type(module).__name__}. `load` reads files.")
        if stride is not None and window is None:
            raise InputError("`stride` is the step of a sliding window. Give `window` too.")
        if scale is not None and (np.shape(scale) != (2,) or min(scale) < 1):
            raise InputError(f"`scale` must be two sides in pixels, such as (2048, 1024), not {scale!r}.")
        if multiple is not None and (not isinstance(multiple, int) or multiple < 1):
            raise InputError(f"`multiple` must be a whole number of at least 1, not {multiple!r}.")
        if output is not None:
            check_choice("output", output, OUTPUTS)
        check_bit_depth(bit_depth)
        if side := fixed_side(module):
            window, multiple = window or (side, side), multiple or side
        self.module, self.name = module, type(module).__name__
        self.classes, self.palette = names_and_colours(classes, palette)
        self.names_classes = not isinstance(classes, int)
        self.mean, self.std = normalisation(mean, std)
        self.resize = None if scale is None else dict(scale=tuple(scale), keep_ratio=True)
        self.windows = None
        if window is not None:
            self.windows = Windows(window, stride or np.maximum(1, np.multiply(window, 3) // 4).tolist())
        self.multiple = multiple or patch_size(module)
        self._multiples: dict[tuple, int] = {}  # by the size of an input at which the module fails
        self.output = self._found_output = output
        self.tta, self.amp, self.bit_depth = tta, amp, bit_depth
        self.record = ModelRecord()  # what its file says about it
        self.fits: dict[str, dict[str, Any]] = {}  # by `mode`: a `temperature`, and where it was fitted
        self.eval()

    def forward(self, pixels: Tensor, size: Sequence[int] | None = None) -> Tensor:
        """(N, 3, H, W) RGB from 0 to 1 -> (N, classes, H, W) logits, or at `size`. It is differentiable.

        The pixels are taken at the size that they have. With `tta`, the logits are those of the mean probabilities.
        """
        bgr, size = self._bgr(pixels), size or pixels.shape[2:]
        if not self.tta:
            return resized(self.apply_temperature(self.logits(bgr)), size, self.align_corners).float()
        blanks = Preparer(self.pipeline).views(np.zeros((*pixels.shape[2:], 3), np.uint8), "The batch")
        views = [(resized(bgr, view.bgr.shape[1:]).flip(view.mirrored), view.mirrored) for view in blanks]
        return self.apply_temperature(self._merge(views, size))

    def segment(self, photo: ImageSource | Sequence[ImageSource], bit_depth: int | None = None) -> Any:
        """The classes of a path, a PIL image or an RGB array, as an (H, W) uint8 array. A list gives a list.

        `bit_depth` says how many bits of a 16-bit image hold data, in place of the model's own.
        """
        if isinstance(photo, list | tuple):
            return [self.segment(each, bit_depth) for each in photo]
        return self.run([self.prepare(photo, bit_depth=bit_depth)[1]])[0].mask.cpu().numpy()  # type: ignore[arg-type]

    def predict(self, photo: ImageSource, name: str | None = None, bit_depth: int | None = None) -> Segmented:
        """The mask of `segment`, with its confidence and overlay. `name` stands for an array in errors."""
        pixels, views = self.prepare(photo, name, bit_depth)
        mask, confidence = (None if part is None else part.cpu().numpy() for part in self.run([views], stride=1)[0])
        return Segmented(pixels, mask, confidence, self.palette)  # type: ignore[arg-type]

    @torch.no_grad()
    def probabilities(self, photo: ImageSource, bit_depth: int | None = None) -> np.ndarray:
        """(classes, H, W) float32."""
        if not self.has_confidence:
            raise InputError(f"{self.name} gives no probabilities. Use `segment`.")
        pixels, views = self.prepare(photo, bit_depth=bit_depth)
        logits = self.apply_temperature(self.eval().image_logits([views]))
        return resized(logits, pixels.shape[:2], self.align_corners)[0].float().softmax(0).cpu().numpy()

    @torch.no_grad()
    def run(self, images: Sequence[Sequence[View]], stride: int = STRIDE) -> list[Prediction]:
        """A prediction for each image's views. Neighbours of one size share a forward pass."""
        self.eval()
        predictions = []
        # An image of several views is a batch of its own.
        for _, group in groupby(images, lambda views: id(views) if len(views) > 1 else views[0].bgr.shape):
            batch = list(group)
            try:
                predictions += self._predictions(batch, stride)
            except (AssertionError, RuntimeError) as error:  # how networks refuse an input's size
                if is_device_error(error):
                    raise
                (bgr, meta), reason = batch[0][0], str(error).strip().partition("\n")[0]
                raise InputError(
                    f"The model fails on {meta.get('img_path')}, which it gets at {bgr.shape[2]} × "
                    f"{bgr.shape[1]} pixels: {reason}"
                ) from error
        for views, (_, confidence) in zip(images, predictions, strict=True):
            if confidence is not None and confidence.isnan().any():
                name = views[0].meta.get("img_path")
                cure = "Use --amp-dtype bfloat16, or drop --amp" if self.amp else "Check the weights"
                raise InputError(f"The model's output for {name} is not finite. {cure}.")
        return predictions if self.has_confidence else [Prediction(mask, None) for mask, _ in predictions]

    def logits(self, bgr: Tensor) -> Tensor:
        """One view: (N, 3, H, W) BGR from 0 to 255 -> (N, classes, H, W)."""
        with devices.autocast(self.device, self.amp):
            inputs = self.normalise(bgr.to(self.device))
            logits = self.windows.slide(self._padded, inputs) if self.windows else self._padded(inputs)
        logits = logits[..., : bgr.shape[2], : bgr.shape[3]]
        if logits.shape[1] == 1 and len(self.classes) == 2:
            return torch.cat([torch.zeros_like(logits), logits], 1)
        if logits.shape[1] != len(self.classes):
            raise InputError(f"{self.name} gives {logits.shape[1]} classes, but `classes` names {len(self.classes)}.")
        return logits

    def apply_temperature(self, logits: Tensor) -> Tensor:
        return logits if self.temperature == 1 else logits.float() / self.temperature

    def one_pass(self, bgr: Tensor) -> Tensor:
        """What an exported graph holds: `logits` without windows, in the module's own channels, at the temperature."""
        return self.apply_temperature(self._padded(self.normalise(bgr))[..., : bgr.shape[2], : bgr.shape[3]])

    @property
    def mode(self) -> str:
        """The key of `fits` that applies. Averaging views softens the probabilities, so it has its own temperature."""
        return "tta" if self.tta else "plain"

    @property
    def temperature(self) -> float:
        """The number that divides the logits behind every probability. The masks do not depend on it."""
        return self.fits.get(self.mode, {}).get("temperature", 1.0)

    @property
    def device(self) -> torch.device:
        return next(chain(self.parameters(), self.buffers()), torch.empty(0)).device

    @property
    def dtype(self) -> torch.dtype | None:
        """What the network computes in, or None if that is unknown."""
        own = next((each.dtype for each in self.parameters() if each.is_floating_point()), None)
        return devices.autocast_dtype(self.device, self.amp) or own

    @property
    def trained(self) -> dict[str, Any]:
        """What the model's file says about its training."""
        return training_facts(self.record)

    @property
    def pipeline(self) -> Sequence:
        """The config of the steps that turn an image into its views."""
        return plain_pipeline(self.resize, self.tta)

    def using(self, **settings: Any) -> "Predictor":
        """The same weights with other settings, such as `tta=True`."""
        other = copy.copy(self)
        vars(other).update(settings)
        devices.autocast_dtype(other.device, other.amp)  # which refuses an unknown one
        if other.compiled and not other.compiles:
            raise InputError(f"{self.name} cannot be compiled, as it is no plain segmentation network. Drop --compile.")
        return other

    def check_data(self, samples: Samples) -> None:
        """Refuse to be scored on data of other classes."""
        if len(self.classes) != len(samples.classes):
            raise InputError(
                f"The model has {len(self.classes)} classes, but the data set in {samples.root} has "
                f"{len(samples.classes)}. Score a model that was trained on these classes, or correct the config."
            )
        if self.names_classes:
            own = ModelRecord(dataset_meta=dict(classes=class_names(dict(classes=self.classes))))
            require_same_classes(own, samples.classes, self.name)

    def seen(self, files: Sequence[str]) -> dict[str, list[str]]:
        """Those of `files` that the model has met, under the roles of `ModelRecord.seen` and "calibration"."""
        known = {role: set(hashes) for role, hashes in self.record.seen.items()}
        known["calibration"] = set(self.fits.get(self.mode, {}).get("photos", ()))
        hashes = dict(zip(files, short_hashes(files), strict=True)) if any(known.values()) else {}
        found = {role: [file for file in hashes if hashes[file] in own] for role, own in known.items()}
        if sizes := self.record.selection_sizes:
            found["selection"] = [file for file in files if sizes.get(os.path.basename(file)) == os.path.getsize(file)]
        return {role: own for role, own in found.items() if own}

    def record_data(self) -> dict[str, Any]:
        """The record that an export or a folder of masks carries, in JSON's types. It holds no path."""
        config = self.record.config
        if self.cfg is not None:
            config, inlined = config_to_record(self.cfg.to_dict()), self.cfg.to_dict()
            with suppress(InputError):  # a model is of use without its data
                inline_holdouts(inlined)
                config = config_to_record(inlined)
        # A classifier of format 1 may have been trained in another order than that of its names.
        knows_names = self.names_classes if self.segments else self.record.version != 1
        names = dict(classes=self.classes, palette=self.palette) if knows_names else {}
        facts = {key: value for key, value in self.trained.items() if key != "weight_set"}
        now = dict(config=prediction_settings(config), dataset_meta=names, training=facts, fits=portable(self.fits))
        return replace(self.record, **now).as_data()

    def adopt_record(self, data: Mapping[str, Any], source: str | Path) -> None:
        """Take the classes and the history from the `record_data` that the file `source` holds."""
        self.record = parse_record(json.dumps(data), source)
        if classes := self.record.dataset_meta.get("classes"):
            self.classes, self.palette = names_and_colours(classes, self.record.dataset_meta.get("palette"))

    def identity(self) -> dict[str, Any]:
        """What decides the masks, however the model was named. The keys are for an error to show."""
        described = self._describe()
        steps = [
            {**step, "type": type_name(step), "transforms": None} if isinstance(step, Mapping) else type_name(step)
            for step in all_steps(self.pipeline)
            if type_name(step) != "LoadAnnotations"
        ]
        settings = portable(plain(dict(self._settings(described), pipeline=steps, function=self.function_hash)))
        return {"the weights": described["weights"], "the model's settings": settings}

    def for_tracing(self, size: Sequence[int] | None) -> "Predictor":
        """A copy whose padding and kind of output are settled for inputs of `size`, or of any, as a trace needs."""
        if not self.segments:
            return self
        inputs = self.normalise(torch.zeros(1, 3, *(size or _ODD_SIZE), device=self.device))
        self._padded(inputs)
        return self.using(multiple=self._multiples.get(tuple(inputs.shape[2:]), self.multiple))

    def _settings(self, described: dict[str, Any]) -> dict[str, Any]:
        return described["config"]

    def describe(self) -> dict[str, Any]:
        """The `weights`, `config` and `code` of a description."""
        found = self._describe()
        if self.temperature != 1:
            found["config"]["temperature"] = self.temperature
        return found

    def _describe(self) -> dict[str, Any]:
        settings = {key: getattr(self, key) for key in ("mean", "std", "multiple", "threshold", "align_corners")}
        model = dict(settings, type=type(self.module), windows=self.windows and vars(self.windows))
        if self.output:
            model["output"] = self.output
        return dict(weights=weights_hash(self.module), config=plain(dict(model=model)), code={})

    def normalise(self, bgr: Tensor) -> Tensor:
        """The network's input. This may also pad, at the bottom and on the right."""
        rgb = bgr.flip(1).float()
        return (rgb - rgb.new_tensor(self.mean)[:, None, None]) / rgb.new_tensor(self.std)[:, None, None]

    def _network(self, inputs: Tensor) -> Tensor:
        """Logits at the size of `inputs`."""
        inputs = inputs.to(next((each.dtype for each in self.parameters() if each.is_floating_point()), inputs.dtype))
        scores = scores_of(self.module(inputs), inputs.shape[2:])
        if self._found_output is None:
            self._found_output = find_output(self.module, inputs, scores)
        return resized(as_logits(scores, self._found_output), inputs.shape[2:])

    def _padded(self, inputs: Tensor) -> Tensor:
        network = _compiled(type(self)._network) if self.compiled else type(self)._network
        return run_padded(partial(network, self), inputs, self.multiple, self._multiples)

    def _apply(self, fn: Callable, recurse: bool = True) -> "Predictor":
        """MMEngine's preprocessors learn their device only from their own model's `to`, which torch does not call."""
        super()._apply(fn, recurse)
        for module in self.modules():
            if isinstance(module, BaseDataPreprocessor):
                module._device = self.device
        return self

    def _bgr(self, pixels: Tensor) -> Tensor:
        if not isinstance(pixels, Tensor) or pixels.ndim != 4 or pixels.shape[1] != 3 or not pixels.is_floating_point():
            raise InputError("The model takes a float tensor (N, 3, H, W) of RGB from 0 to 1. `segment` takes images.")
        if pixels.numel() and (pixels.detach() - 0.5).abs().max() > 1:  # noise may go a little past either end
            raise InputError("The model takes RGB from 0 to 1 and normalises it itself. Divide by 255 only.")
        if step := other_step(self.pipeline):
            raise InputError(f"The test pipeline's `{step}` cannot be applied to a tensor. Use `segment`.")
        return pixels.flip(1).float() * 255

    def prepare(
        self, photo: ImageSource, name: str | None = None, bit_depth: int | None = None
    ) -> tuple[np.ndarray, list[View]]:
        """The image as an RGB array, and its views for `run`."""
        check_bit_depth(bit_depth)
        preparer = Preparer(self.pipeline, bit_depth or self.bit_depth)
        name = name or (str(photo) if isinstance(photo, str | Path) else "The image")
        pixels = preparer.read(photo, name)
        return pixels, preparer.views(pixels, name)

    def _predictions(self, batch: list[Sequence[View]], stride: int) -> list[Prediction]:
        scores = self.image_logits(batch)
        if self.logit_adjustment is not None:
            scores = scores + scores.new_tensor(self.logit_adjustment)[:, None, None]
        return [
            decide(logits, views[0].meta["ori_shape"], stride, self.align_corners, self.threshold, self.temperature)
            for views, logits in zip(batch, scores, strict=True)
        ]

    def image_logits(self, batch: list[Sequence[View]]) -> Tensor:
        """Upright logits, at any size and without the temperature.

        `batch` holds several images of one view each, or one image of several views, which are then merged.
        """
        views = batch[0]
        if len(views) == 1:
            logits = self.logits(torch.stack([view.bgr for (view,) in batch]))
            if any(view.mirrored for (view,) in batch):
                return torch.stack([each.flip(view.mirrored) for each, (view,) in zip(logits, batch, strict=True)])
            return logits
        size = views[0].meta["ori_shape"]
        most = max(_MERGED_PIXELS, *(view.bgr[0].numel() for view in views))
        size = [math.ceil(side * min(1, math.sqrt(most / math.prod(size)))) for side in size]
        return self._merge([(view.bgr[None], view.mirrored) for view in views], size)

    def _merge(self, views: Sequence[tuple[Tensor, list[int]]], size: Sequence[int]) -> Tensor:
        """The log of the mean probabilities, as in `SegTTAModel`, but with one view's logits in memory at a time."""
        total = torch.zeros(len(views[0][0]), len(self.classes), *size, device=self.device)
        for bgr, mirrored in views:
            total += resized(self.logits(bgr).flip(mirrored), size, self.align_corners).float().softmax(1)
        return total.div_(len(views)).clamp_(min=torch.finfo(total.dtype).tiny).log()
