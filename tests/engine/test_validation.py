import gc
import re
import shutil

import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.engine.runs import SEGMENTOR, scalars, train


def test_tensorboard_gets_each_class_and_pictures_and_the_console_does_not(streets, tmp_path, capsys):
    config = tmp_path / "config.py"
    viewer = dict(type="SegLocalVisualizer", vis_backends=[dict(type="TensorboardVisBackend")])
    config.write_text(f"{SEGMENTOR.read_text()}visualizer = {viewer}\n")
    assert train(config, streets, tmp_path / "work", options=["train_cfg.max_iters=4"]) == 0
    events = EventAccumulator(str(*tmp_path.glob("work/*/vis_data"))).Reload()
    assert {"mIoU", "IoU/road"} <= set(events.Tags()["scalars"])
    pictures = [events.Images(tag)[0] for tag in events.Tags()["images"]]
    assert [(picture.step, picture.width) for picture in pictures] == [(4, 3 * 512)] * 3
    assert "IoU/road" in scalars(tmp_path / "work")[-1]
    (line,) = re.findall(r".* mIoU: .*aAcc.*", said := capsys.readouterr().out)
    assert "IoU/" not in line
    assert "1 × CPU, precision float32" in said.splitlines()[1]


def test_cityscapes_metric_deletes_only_its_own_predictions(streets, tmp_path, monkeypatch):
    scores = dict(averageScoreCategories=0.5, averageScoreInstCategories=0.5)
    monkeypatch.setattr("mmseg.evaluation.metrics.citys_metric.CSEval.evaluateImgLists", lambda *args: scores)
    (mine := tmp_path / "mine").mkdir()
    (mine / "notes.txt").write_text("mine")
    options = ["val_evaluator.type=CityscapesMetric", f"val_evaluator.output_dir={mine}", "train_cfg.max_iters=4"]
    assert (
        train(SEGMENTOR, streets, tmp_path / "work", options=[*options, "default_hooks.checkpoint.save_best=None"]) == 0
    )
    gc.collect()  # the metric deletes as it is freed
    assert [path.name for path in mine.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("metric", ["ExactIoUMetric", "IoUMetric"])
def test_a_batch_of_several_sizes_scores_as_single_images_do(metric, streets, tmp_path):
    data = shutil.copytree(streets, tmp_path / "data")
    name = sorted(data.glob("leftImg8bit/val/*/*"))[1].name.removesuffix("leftImg8bit.png")
    for path in data.glob(f"*/val/*/{name}*.png"):
        Image.open(path).crop((0, 0, 40, 24)).save(path)
    for batch in (1, 4):
        options = [f"val_dataloader.batch_size={batch}", f"val_evaluator.type={metric}", "train_cfg.max_iters=4"]
        assert train(SEGMENTOR, data, tmp_path / str(batch), options=options) == 0
    assert scalars(tmp_path / "4")[-1]["mIoU"] == pytest.approx(scalars(tmp_path / "1")[-1]["mIoU"])
