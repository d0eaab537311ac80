"""`compare` as a release gate, and the table with which `test` ends."""

import contextlib
import io

import pytest

from mmseg_tapadl.cli import main
from mmseg_tapadl.evaluation import paired_interval, read_result
from tests import layouts, segmentors


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    root = tmp_path_factory.mktemp("compare")
    (config, good), (_, bad) = segmentors.files(root / "a"), segmentors.files(root / "b", steps=3)
    data = ["--benchmark", "acdc", "--data-root", str(layouts.acdc(root / "acdc"))]
    with contextlib.redirect_stdout(said := io.StringIO()):
        main(["test", config, good, bad, *data, "--name", "good", "--name", "bad", "--work-dir", str(root)])
    main(["test", config, good, *data, "--max-images", "2", "--key", "acdc", "--work-dir", str(root / "fewer")])
    main(["test", config, good, *data, "--key", "other", "--work-dir", str(root / "elsewhere")])
    main(["test", config, good, *data, "--work-dir", str(root / "both")])
    main(["test", config, good, *data, "--max-images", "2", "--work-dir", str(root / "both")])
    return root, said.getvalue()


def exit_code(root, *words):
    try:
        main(["compare", *(str(root / word) for word in words[:2]), *(["--max-drop", *words[2:]] * (len(words) > 2))])
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 1
    return 0


def test_the_table_gives_the_paired_interval_in_both_commands(scored, capsys):
    root, said = scored
    found = paired_interval(read_result(root / "bad")["acdc"], read_result(root / "good")["acdc"])
    cell = "{:+.2f} [{:+.2f}, {:+.2f}]".format(*found).replace("-", "−")
    assert exit_code(root, "good", "bad") == 0
    printed = capsys.readouterr().out
    assert cell in printed and "IoU of car" in printed and "night" in printed
    assert cell in said.rpartition("Saved as")[2] and "Old: good" in said and "New: bad" in said


@pytest.mark.parametrize("name", ["mIoU", "night", "sky", "night/sky", "acdc:aAcc", "mean of conditions"])
def test_a_limit_is_passed_just_beyond_the_drop(scored, name):
    def value(entry):
        own = dict(night=entry["conditions"]["night"], sky=entry["IoU"]["sky"], mIoU=entry["mIoU"])
        own |= {"night/sky": entry["sets"]["night"]["IoU"]["sky"], "acdc:aAcc": entry["aAcc"]}
        return own.get(name, entry["mean_mIoU"])

    root = scored[0]
    drop = value(read_result(root / "good")["acdc"]) - value(read_result(root / "bad")["acdc"])
    assert [exit_code(root, "good", "bad", f"{name}={drop + margin}") for margin in (0.01, -0.01)] == [0, 1]


def test_a_rise_is_the_drop_of_a_score_for_which_lower_is_better(scored):
    root = scored[0]
    better, worse = sorted(["good", "bad"], key=lambda name: read_result(root / name)["acdc"]["ECE"])
    assert (exit_code(root, better, worse, "ECE=0"), exit_code(root, worse, better, "ECE=0")) == (1, 0)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["good", "fewer"], "cannot be compared"),
        (["good", "elsewhere"], "same command"),
        (["good", "missing"], "is missing"),
        (["good", "."], "models. Name the work folder"),
        (["good", "bad", "nigth=1"], "Did you mean night"),
        (["good", "bad", "train=1"], "not a score, condition or class"),
        (["both", "good", "mIoU=1"], "lacks"),
        (["good", "bad", "night"], "NAME=POINTS"),
    ],
)
def test_what_cannot_be_judged_never_passes(scored, words, message, capsys):
    assert exit_code(scored[0], *words) == 2 and message in capsys.readouterr().err


def test_the_calibration_error_by_corruption_is_not_taken_for_a_score(tmp_path, capsys):
    config, checkpoint = segmentors.files(tmp_path)
    flags = ["--benchmark", "corruptions", "--corruptions", "contrast", "--severities", "1"]
    flags += ["--data-root", str(layouts.cityscapes(tmp_path / "data", dict(val=1)))]
    main(["test", config, checkpoint, *flags, "--work-dir", str(tmp_path / "work")])
    assert exit_code(tmp_path, "work", "work", "contrast=0", "clean_mIoU=0") == 0
    assert exit_code(tmp_path, "work", "work", "clean=0") == 2
    assert "Did you mean clean" in capsys.readouterr().err
