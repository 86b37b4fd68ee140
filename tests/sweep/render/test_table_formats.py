"""Names stay text in every format, as the programs that read those formats see them."""

import csv
import html
import io
import re
import shutil
import subprocess

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from scipy import stats

from somsweep.render.escaping import for_spreadsheet
from somsweep.render.table import ResultTable
from somsweep.workflows.tables.robustness import robustness_table
from support.toys import AWKWARD

NAMES = [*AWKWARD, "[a]", "*b*", "_c_ `d`", "e--f", "\\input{x}", "Jos\xe9 \u0105 \xfe", 'say "hi"']


def test_spreadsheets_get_no_formula():
    names = ["=1+1", "+1+1", "-2+3", "@SUM(A1)", " =1", "\t=1", "-1", "+", "a=b", 'a,"b"\nc']
    frame = pd.DataFrame({"=name": names, "value": -0.1234567890123})
    header, *rows = csv.reader(io.StringIO(ResultTable.of(frame).format("csv")))
    assert header == ["'=name", "value"]
    assert [name for name, _ in rows] == ["'" + name for name in names[:6]] + names[6:]
    assert {value for _, value in rows} == {"-0.1234567890123"}
    assert for_spreadsheet("-1e-3") == "-1e-3"


@given(st.sampled_from(NAMES) | st.text("ab1_*|\\`<>&[]()!~#$;:", min_size=1))
def test_markdown_renders_a_name_as_itself(name):
    text = ResultTable.of(pd.DataFrame({"name": [name], "next": ["x"]})).format("markdown")
    rendered = MarkdownIt().enable(["table", "strikethrough"]).render(text)
    cells = re.findall(r"<td[^>]*>([^<]*)</td>", rendered)
    assert list(map(html.unescape, cells)) == [name, "x"]


def test_text_is_aligned_and_has_no_control_characters():
    frame = pd.DataFrame({"name": ["\u4e2d", "a\x1b[0m\n"], "F": ["0.5*", "10.25"], "n": [1, 20]})
    assert ResultTable.of(frame).format().splitlines()[2:] == [
        "\u4e2d            0.5*   1",
        r"a\x1b[0m\n  10.25   20",
    ]


def test_a_notebook_shows_names_as_text():
    table = ResultTable.of(pd.DataFrame({AWKWARD[0]: [AWKWARD[0]]}), AWKWARD[0], [AWKWARD[0]])
    assert "<script" not in table._repr_html_()
    assert html.unescape(table._repr_html_()).count(AWKWARD[0]) == 4


@pytest.mark.parametrize(
    "command",
    [["best"], ["robustness"], ["robustness", "--wide"], ["comparison", "--only", "means"]],
)
def test_a_table_for_a_paper(printed, sweep, command):
    losses = [0.1, 0.4, 0.2, 0.3]
    methods = {
        "a": lambda *, seed: {"loss": losses[seed] + 1},
        "b": lambda *, seed, size: {"loss": losses[seed] + 2 * (size - 1)},
    }
    folder = sweep({"algorithm": methods, "size": [1, 2], "seed": {"count": 4}})
    over = ["--over", "size"] * (command[0] == "comparison")
    style = ["--intervals", "--bold-best", "--no-notes", "--caption", "Loss", "--decimals", "2"]
    caption, table = printed(
        "table", *command, folder, *over, *style, "--format", "markdown"
    ).split("\n\n")
    margin = stats.ttest_1samp(losses, 0).confidence_interval().high - 0.25
    assert caption == "**Loss**"
    assert f"| **0.25 \xb1 {margin:.2f}** |" in table
    assert f"| 2.25 \xb1 {margin:.2f} |" in table


def test_intervals_are_refused_where_there_are_none(printed, motifs):
    options = ["--pick", "both", "--intervals"]
    assert "no intervals" in printed("table", "comparison", motifs, *options, status=2)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles_and_fits_the_page(printed, motifs, tmp_path):
    names = pd.DataFrame(dict.fromkeys(NAMES[:2], NAMES))
    tables = [
        ResultTable.of(names, " ".join(NAMES), NAMES).format("latex"),
        printed("table", "robustness", motifs, "--pick", "both", "--format", "latex"),
        robustness_table(motifs).take([*range(9)] * 10).format("latex"),
        printed("table", "comparison", motifs, "--pick", "both", "--format", "latex"),
        printed("table", "comparison", motifs, "--intervals", "--bold-best", "--format", "latex"),
        printed("table", "variance", motifs, "--format", "latex"),
        printed("query", motifs, "recall", "--pick", "top", "--format", "latex"),
    ]
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx,longtable}\begin{document}"
    (tmp_path / "t.tex").write_text("\n".join([preamble, *tables, r"\end{document}"]), "utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "t.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout[-1500:]
    assert "Overfull \\hbox" not in run.stdout
    assert "too large" not in run.stdout
    assert r"\textless{}script\textgreater{}" in tables[1]
    assert r"a\_b\&c" in tables[1]
