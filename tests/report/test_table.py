import csv
import html
import re

import pytest
from markdown_it import MarkdownIt

from mmseg_tapadl.benchmarks.result import Score
from mmseg_tapadl.evaluation.report.formats import as_csv, as_latex, as_markdown, as_text, write_tables
from mmseg_tapadl.evaluation.report.table import Table

NAMES = [
    "<b>bold</b> &amp; co",
    "a|b \\| `c`",
    "*x* _y_ __z__ ~~gone~~ snake_case",
    "[link](page.html) ![picture](a.png)",
    "$x^2$ 50% #1 {a}",
    "modèle 模型",
]


def test_each_format_holds_the_numbers(tmp_path):
    rows = [["a", Score(1.234, interval=(-0.5, 2.0), signed=True), 3], ["b", -0.125, None], ["c", float("nan"), 4]]
    table = Table("scores", "Scores", ["Model", "Gain", "Seeds"], rows, ["A note."], digits=1)
    write_tables([table], tmp_path)
    markdown, sheet, latex = ((tmp_path / f"scores.{end}").read_text("utf-8-sig") for end in ("md", "csv", "tex"))
    assert "| a | +1.2 [−0.5, +2.0] | 3 |\n| b | −0.1 | – |\n| c | – | 4 |\n\nA note.\n" in markdown
    assert sheet == "Model,Gain,Gain low,Gain high,Seeds\na,1.234,-0.5,2.0,3\nb,-0.125,,,\nc,,,,4\n"
    assert all(part in latex for part in (r"\caption{Scores.}", r"\begin{tabular}{lrr}", r"\footnotesize A note.}"))
    assert r"a & +1.2 {[}$-$0.5, +2.0{]} & 3 \\" in latex


def test_names_stay_text_in_markdown():
    table = Table("t", "Title", ["Name"], [[name] for name in [*NAMES, "two\nlines"]])
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(as_markdown(table))
    cells = re.findall("<td[^>]*>(.*)</td>", page)
    assert [html.unescape(cell) for cell in cells] == [*NAMES, "two lines"]
    assert not any("<" in cell for cell in cells)


@pytest.mark.parametrize("name", ["=1+1", "+TAP", "-ADL", "@home", " =1", "\t=1", "a;=1+1", 'a;"=1"'])
@pytest.mark.parametrize("delimiter", ",;")
def test_names_are_no_formulas(name, delimiter):
    lines = as_csv(Table("t", "", ["First", name], [["x", name]])).splitlines()
    fields = [field.strip() for row in csv.reader(lines, delimiter=delimiter) for field in row]
    assert not any(field.startswith(tuple("=+-@")) for field in fields)


def test_ordinary_names_are_unchanged_in_csv():
    lines = as_csv(Table("t", "", ["Name"], [[name] for name in NAMES])).splitlines()
    assert [name for (name,) in csv.reader(lines)] == ["Name", *NAMES]


def test_names_stay_text_in_latex():
    latex = as_latex(Table("t", "100%", ["Name"], [[r"[1] \bf a_b & $x^2$ #{~} --amp"], ["caf\udce9\n\nx"]]))
    escaped = r"{[}1{]} \textbackslash{}bf a\_b \& \$x\textasciicircum{}2\$ \#\{\textasciitilde{}\} -{}-amp \\"
    assert {escaped, r"caf?  x \\", r"\caption{100\%.}"} <= set(latex.splitlines())


def test_a_terminal_shows_a_group_above_its_columns():
    table = Table("name", "Title", ["Model", "mIoU", "mIoU"], [["ours", 1.0, 2.0]], groups=["", "day", "night"])
    _, groups, columns, _, row, _ = (line.replace("|", "").split() for line in as_text(table).splitlines())
    assert (groups, columns, row) == (["day", "night"], ["Model", "mIoU", "mIoU"], ["ours", "1.00", "2.00"])
