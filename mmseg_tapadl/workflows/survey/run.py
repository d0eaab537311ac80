"""The steps of a survey, and the folders that it writes."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmseg_tapadl.benchmarks.iou import mean_iou
from mmseg_tapadl.datasets.annotations.writing import WRITERS
from mmseg_tapadl.description import digest, short_hashes
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation.report.formats import as_text, write_tables
from mmseg_tapadl.files import writing_to
from mmseg_tapadl.inference import Predictor
from mmseg_tapadl.outputs import HIDDEN, OutputFolder
from mmseg_tapadl.pseudo_labels.footage import find_footage
from mmseg_tapadl.workflows.survey.agreement import Pair, Stretches, on_validation
from mmseg_tapadl.workflows.survey.frames import Footage
from mmseg_tapadl.workflows.survey.page import agreement_table, write_frames, write_page
from mmseg_tapadl.workflows.survey.pick import write_picks

PICKED = "to_label"
_STRETCH_FORMAT = 1
_FILES = ("survey.html", "frames.csv", "agreement.csv")


def survey(
    model: Predictor,
    teacher: Predictor | None,
    places: Sequence[str],
    out: Path,
    *,
    every: int = 1,
    pick: int | None = None,
    format: str = "cvat",
    overwrite: bool = False,
) -> str:
    """Survey the images and videos in `places`, write the findings to `out`, and return them as text.

    With `pick`, that many frames go to `out/to_label`, with pre-labels in one of the `WRITERS`' formats.
    """
    for each in filter(None, (model, teacher)):
        if not each.segments or not each.sees_pixels:
            raise InputError(f"{each.name} cannot segment new images. Name a segmentor's checkpoint or ONNX file.")
    pair, picked = Pair(model, teacher), (out / PICKED).resolve()
    files = [Path(file) for file in find_footage(places, "FOOTAGE") if picked not in Path(file).resolve().parents]
    if not files:
        raise InputError(f"The footage lies in {out / PICKED}, which is for the output. Choose another --out.")
    footage = Footage(files, every, model.bit_depth)
    work = {
        "the model": [model.identity(), model.tta, model.amp, model.classes, model.palette, model.bit_depth],
        "the teacher": teacher and [teacher.identity(), teacher.classes],
        "the footage": short_hashes(footage.files),
        "--every": every,
    }
    folder = OutputFolder(out, "survey", work, overwrite=overwrite)
    folder.check(_FILES)
    to_label = None
    if pick:
        WRITERS[format](picked, model.classes, model.palette)  # which refuses a class name that it cannot write
        to_label = OutputFolder(picked, "survey", work | {"--pick": pick, "--format": format}, overwrite=overwrite)
        if not to_label.continues:
            to_label.require_untouched()
    saved = out / HIDDEN / f"survey.{digest([work, _STRETCH_FORMAT])[:16]}.counts"
    with folder.writing() as staging:
        validation, stretches = on_validation(pair, saved), Stretches(footage, saved)
        stretches.complete(pair)
        table = agreement_table(pair, stretches, validation)
        with writing_to(out):
            write_tables([table], staging, ["csv"])
            write_frames(stretches, model.classes, staging / "frames.csv")
            write_page(pair, stretches, table, validation, staging / "survey.html")
    for other in saved.parent.glob("survey.*.counts"):
        if other != saved:
            shutil.rmtree(other, ignore_errors=True)
    lines = [
        table.title,
        as_text(table),
        f"Wrote {out / 'survey.html'}, and a row for each frame to {out / 'frames.csv'}",
    ]
    if to_label and to_label.continues:
        lines.append(f"{out / PICKED} holds these frames already, and was left as it is.")
    elif to_label and pick:
        _, own, teachers = mean_iou(np.sum([*validation.values()], 0)) if validation else (0, 0, 0)
        by_teacher = teacher is not None and teachers >= own
        with to_label.writing() as staging, writing_to(picked):
            count = write_picks(footage, pick, pair, by_teacher, format, staging)
        source = teacher if teacher and by_teacher else model
        why = ", which beats the teacher on the validation images" if teacher and not by_teacher else ""
        lines.append(
            f"Wrote {count} frames to {out / PICKED}, with pre-labels from {source.name}{why}. "
            "Correct them, and add them to your config with `mmseg-tapadl init FOLDER --add-to CONFIG`."
        )
    return "\n".join(lines)
