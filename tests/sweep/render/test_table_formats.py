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

from somsweep.render.escaping import for_spreadsheet
from somsweep.render.table_formats import format_table
from somsweep.workflows.tables.robustness import robustness_table
from support.toys import AWKWARD

NAMES = [*AWKWARD, "[a]", "*b*", "_c_ `d`", "e--f", "\\input{x}", "Jos\xe9 \u0105 \xfe", 'say "hi"']


def test_spreadsheets_get_no_formula():
    names = ["=1+1", "+1+1", "-2+3", "@SUM(A1)", " =1", "\t=1", "-1", "+", "a=b", 'a,"b"\nc']
    frame = pd.DataFrame({"=name": names, "value": -0.1234567890123})
    header, *rows = csv.reader(io.StringIO(format_table(frame, "csv")))
    assert header == ["'=name", "value"]
    assert [name for name, _ in rows] == ["'" + name for name in names[:6]] + names[6:]
    assert {value for _, value in rows} == {"-0.1234567890123"}
    assert for_spreadsheet("-1e-3") == "-1e-3"


@given(st.sampled_from(NAMES) | st.text("ab1_*|\\`<>&[]()!~#$;:", min_size=1))
def test_markdown_renders_a_name_as_itself(name):
    text = format_table(pd.DataFrame({"name": [name], "next": ["x"]}), "markdown")
    rendered = MarkdownIt().enable(["table", "strikethrough"]).render(text)
    cells = re.findall(r"<td[^>]*>([^<]*)</td>", rendered)
    assert list(map(html.unescape, cells)) == [name, "x"]


def test_text_is_aligned_and_has_no_control_characters():
    frame = pd.DataFrame({"name": ["\u4e2d", "a\x1b[0m\n"], "F": ["0.5*", "10.25"], "n": [1, 20]})
    assert format_table(frame).splitlines()[2:] == [
        "\u4e2d            0.5*   1",
        r"a\x1b[0m\n  10.25   20",
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles_and_fits_the_page(printed, motifs, tmp_path):
    names = pd.DataFrame(dict.fromkeys(NAMES[:2], NAMES))
    tables = [
        format_table(names, "latex", title=" ".join(NAMES), notes=NAMES),
        printed("table", "robustness", motifs, "--pick", "both", "--format", "latex"),
        format_table(pd.concat([robustness_table(motifs).shown] * 10), "latex"),
        printed("table", "comparison", motifs, "--pick", "both", "--format", "latex"),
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
