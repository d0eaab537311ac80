import re
import shutil
import statistics
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from mmseg_tapadl.benchmarks.intervals import difference
from mmseg_tapadl.benchmarks.result import Score
from mmseg_tapadl.cli import main
from mmseg_tapadl.evaluation import paired_interval, read_result
from tests.reports import ENTRIES, FIXTURE, result, rows

pytestmark = pytest.mark.usefixtures("undrawn")
CLEAN = ENTRIES["clean"]["mIoU"]
SWEEP = FIXTURE.with_name("sweep_v1")


def seeds(name, gains, key="clean", **changes):
    folder = re.sub(r"\W", "_", name)
    return [result(f"{folder}/seed{seed}", key, name, gain, **changes) for seed, gain in enumerate(gains)]


def markdown(name="main"):
    return Path(f"report_tables/{name}.md").read_text("utf-8")


def test_seeds_are_averaged_and_compared_with_the_named_baseline():
    ours, plain = [2.0, 3.0, 5.0], [0.0, 0.5]
    main(["report", *seeds("ours", ours), *seeds("plain", plain), "--baseline", "plain"])
    first, second = rows("main")
    assert (first["Model"], first["Seeds"], second["Seeds"], second["clean mIoU difference"]) == ("ours", "3", "2", "")
    assert float(first["clean mIoU"]) == pytest.approx(CLEAN + statistics.mean(ours))
    assert float(first["clean mIoU sd"]) == pytest.approx(statistics.stdev(ours))
    a, b = (statistics.variance(each) / len(each) for each in (ours, plain))  # the images shift both alike
    welch = stats.t.interval(0.95, (a + b) ** 2 / (a**2 / 2 + b**2 / 1), 10 / 3 - 0.25, (a + b) ** 0.5)
    assert [float(first[f"clean mIoU difference {end}"]) for end in ("low", "high")] == pytest.approx(welch)
    assert [float(first[name]) for name in ("Params (M)", "FLOPs (G)")] == [0.005475, 0.001706496]
    assert re.findall(r"\*\*(.*?)\*\*", markdown()) == [f"{CLEAN + 10 / 3:.2f} ± 1.53"]
    assert {path.name for path in Path("report_tables").glob("[!.]*")} == {"main.md", "main.csv", "main.tex"}
    assert "Difference from plain" in Path("report.html").read_text("utf-8")


def test_one_seed_gives_the_paired_interval_of_the_images():
    scores = ENTRIES["clean"]["resamples"]["mIoU"]
    main(["report", result("a"), result("b", resamples=dict(mIoU=[scores[0] + 0.5, *scores[:0:-1]]))])
    expected = paired_interval(read_result("b")["clean"], read_result("a")["clean"])
    assert [float(rows("main")[1][f"clean mIoU difference{end}"]) for end in ("", " low", " high")] == list(expected)
    assert "but not over seeds" in markdown()


def test_the_interval_covers_the_truth_when_seeds_and_images_both_vary():
    generator, hits = np.random.default_rng(0), 0
    drawn = generator.integers(40, size=(200, 40))
    for _ in range(300):
        own, other = (generator.normal(0, 3, 40) + generator.normal(mean, 1, (3, 1)) for mean in (1, 0))
        found = difference(*([Score([row.mean(), *row[drawn].mean(1)]) for row in model] for model in (own, other)))
        hits += found.interval[0] < 1 < found.interval[1]
    assert 0.93 < hits / 300 < 0.995


def test_namesakes_that_are_no_seeds_are_never_averaged():
    other = dict(definition=dict(type="Other"))
    folders = [
        result("x/seed0", name="net"),
        result("x/seed1", name="net", model=other),
        result("y/seed0", name="net"),
        result("unknown", name="net"),
        result("z/seed2", name="net", training=dict(recipe="another rate")),
    ]
    main(["report", *folders])
    assert [row["Seeds"] for row in rows("main")] == ["1"] * 5
    assert len({row["Model"] for row in rows("main")}) == 5
    main(
        [
            "report",
            "--overwrite",
            *(result(name, name="net", training=dict(seed=seed)) for seed, name in enumerate("ab")),
        ]
    )
    assert [row["Seeds"] for row in rows("main")] == ["2"]


def test_one_models_benchmarks_in_two_folders_make_one_row():
    main(["report", result("a"), result("b", "acdc", name="a", model=dict(weights_sha256="a"))])
    (row,) = rows("main")
    assert (float(row["clean mIoU"]), float(row["acdc pooled mIoU"])) == (CLEAN, ENTRIES["acdc"]["mIoU"])


def test_the_lowest_is_best_where_lower_is_better():
    lower = dict(lower_is_better=["mIoU"])
    main(["report", result("a", gain=1, **lower), result("b", **lower)])
    assert f"| b | 1 | **{CLEAN:.2f}** (−1.00" in markdown()


def test_each_family_has_its_own_baseline():
    main(["report", *(result(name, gain=2**n) for n, name in enumerate("abcd")), "--baseline", "a", "--baseline", "c"])
    assert [row["clean mIoU difference"] for row in rows("main")] == ["", "1.0", "", "4.0"]


def test_models_on_other_data_get_another_table():
    main(["report", result("a"), result("b", dataset=dict(labels="edited")), result("c")])
    assert [[row["Model"] for row in rows(name)] for name in ("main", "main_2")] == [["a", "c"], ["b"]]


def test_models_by_conditions():
    main(
        ["report", *seeds("plain", [0, 1], "acdc"), *seeds("ours", [3, 4], "acdc"), result("plain/seed0", name="plain")]
    )
    table, conditions = rows("conditions"), ENTRIES["acdc"]["conditions"]
    for name, value in conditions.items():
        assert [float(row[f"acdc {name}"]) for row in table] == pytest.approx([value + 0.5, value + 3.5])
    assert float(table[1]["acdc pooled mIoU difference"]) == pytest.approx(3)
    assert rows("main")[0]["clean mIoU note"] == "From 1 seed."


def test_a_servers_scores_are_marked():
    entered = ["--server-score", "a", "ACDC test", "60", "--server-score", "b", "ACDC test", "63.5"]
    main(["report", result("a"), result("b"), *entered])
    row = rows("main")[1]
    assert (row["ACDC test server score"], row["ACDC test server score difference"]) == ("63.5", "3.5")
    assert "test server" in row["ACDC test server score note"]
    assert "**63.50** † (+3.50)" in markdown() and "† From a test server" in markdown()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--baseline", "nobody"], "Choose from a"),
        (["--server-score", "nobody", "test", "1"], "Choose from a"),
        (["--server-score", "a", "clean", "1"], "name of a measured result"),
        *((["--server-score", "a", "test", *value], "from 0 to 100") for value in ([], ["nan"], ["63,6"], ["636"])),
    ],
)
def test_mistakes_are_named(flags, message):
    with pytest.raises(SystemExit, match=message):
        main(["report", result("a"), *flags])
    assert not Path("report.html").exists()


@pytest.mark.parametrize(
    ("training", "words"),
    [
        (dict(chose_checkpoint=True), "chose this checkpoint"),
        (dict(labelled_photos=2), "with their labels"),
        (dict(teacher_photos=2), "teacher that made"),
        (dict(taught_photos=2), "without their labels"),
        (dict(resembles=["noise", "digital"]), "not unseen: noise."),
        (dict(adl_active=0.001), "ADL acted on under"),
    ],
)
def test_how_a_model_was_trained_is_marked(training, words):
    main(["report", result("a", "cityscapes-c"), result("b", "cityscapes-c", training=training)])
    notes = [row["cityscapes-c (partial) corrupted mIoU note"] for row in rows("main")]
    assert not notes[0] and words in notes[1]
    assert re.search(f"<li>b: [^<]*{words}", Path("report.html").read_text("utf-8"))


def test_a_sweeps_folder_of_the_first_release():
    main(["report", str(SWEEP)])
    (row,), stored = rows("main"), rows("summary", SWEEP)[0]
    assert f"{float(row['clean mIoU']):.2f} ± {float(row['clean mIoU sd']):.2f}" == stored["clean mIoU"]
    assert "Training curves" in Path("report.html").read_text("utf-8")


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs TeX and Poppler")
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_the_latex_compiles(packages):
    names = ["R&D", "top_30%", "[λ=1] #2 {x} $y^2$ ~ \\z"]
    folders = [folder for gain, name in enumerate(names) for folder in seeds(name, [gain, 2 * gain])]
    main(["report", *folders, "--server-score", "R&D", "a_b & c%", "60"])
    body = r"\begin{document}\input{report_tables/main}\end{document}"
    Path("paper.tex").write_text(rf"\documentclass{{article}}\usepackage{{{packages}}}{body}")
    subprocess.run(["pdflatex", "-halt-on-error", "-interaction=batchmode", "paper"], check=True, capture_output=True)
    text = subprocess.run(["pdftotext", "paper.pdf", "-"], check=True, capture_output=True).stdout.decode()
    assert all(words in text for words in ("R&D", "30%", "λ", f"{CLEAN + 3:.2f}"))
    assert "graphicx" not in packages or "Overfull" not in Path("paper.log").read_text("latin-1")
