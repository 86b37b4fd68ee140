import json
import sys

import pytest

import somsweep
from somcore.errors import InputError
from somsweep.engine.cube import rows

# Reports the first k bases of each sequence, from an offset, under the ids that it is given.
FINDER = """
import sys
fasta, k, *out = sys.argv[1:]
names = [line[1:].strip() for line in open(fasta) if line.startswith(">")]
with open(out[0], "w") if out else sys.stdout as bed:
    for name in names:
        print(name, 12, 16, "weak", 1, "-", sep="\\t", file=bed)
        print(name, 0, k, "strong", 7.5, "+", sep="\\t", file=bed)
"""


@pytest.fixture
def sweep(tmp_path):
    (tmp_path / "finder.py").write_text(FINDER)
    (tmp_path / "set.fa").write_text(">a;b\nACGTACGTACGTACGT\n>c\nTTTTGGGGCCCCAAAA\n")
    (tmp_path / "set.bed").write_text("a;b\t0\t8\nc\t0\t8\n")

    def run(arguments, axes="", workers=0):
        (tmp_path / "spec.toml").write_text(
            '[datasets.set]\nsequences = "set.fa"\nsites = "set.bed"\n'
            f'[axes]\nalgorithm = ["command"]\n{axes}\n'
            f"[settings.command]\narguments = {json.dumps(arguments)}\n"
        )
        return somsweep.run(tmp_path / "spec.toml", tmp_path / "out", workers=workers)

    return run


def python(code, *arguments):
    return [sys.executable, "-c", code, *arguments]


@pytest.mark.parametrize(("out", "workers"), [([], 0), (["{bed}"], 1)])
def test_a_script_beside_the_spec_is_swept_and_scored(sweep, out, workers):
    cube = sweep([sys.executable, "finder.py", "{fasta}", "{k}", *out], "k = [3, 8]", workers)
    cube = cube.isel(dataset=0, algorithm=0)
    assert cube.f_measure.values.tolist() == [[0, 0], [1, 0]]
    assert cube.score.sel(k=8).values.tolist() == [7.5, 1]
    assert rows(cube.sel(k=8), "site").strand.tolist() == [1, 1, -1, -1]


def test_editing_the_script_recomputes(sweep, tmp_path):
    arguments = [sys.executable, "finder.py", "{fasta}", 8]
    assert sweep(arguments).score.max() == 7.5
    (tmp_path / "finder.py").write_text(FINDER.replace("7.5", "9"))
    assert sweep(arguments).score.max() == 9


def test_arguments_reach_the_program_as_written(sweep):
    text = "$HOME; {a b} *.fa > x " + "long " * 999
    code = (
        f"import sys; assert sys.argv[1:] == [{text!r}, chr(123) + 'k' + chr(125)]; print('c 0 8')"
    )
    assert sweep(python(code, text, "{{k}}")).recall.item() == 0.5


def test_no_site_scores_zero(sweep):
    assert sweep(python("pass")).f_measure.item() == 0


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("raise SystemExit('out of luck')", "ended with status 1: out of luck"),
        ("print('chr9 0 8')", "the command's BED, line 1: 'chr9' is not an id"),
        ("print('c 0 8 motif high')", "'high', should be a score"),
        ("print('c 0 99')", "end <= 16"),
    ],
)
def test_a_failure_is_the_cells_and_names_its_cause(sweep, code, reason):
    cube = sweep(python(code))
    assert cube.status.item() == 2
    assert reason in cube.reason.item()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["no-such-finder", "{fasta}"], "'no-such-finder' is not on the PATH"),
        ("finder {fasta} > out.bed", "needs a list"),
        ([], "at least 1"),
        (python("pass", "{widht}"), "widht"),
    ],
)
def test_a_wrong_template_stops_the_run_before_it_starts(sweep, arguments, cause):
    with pytest.raises(InputError, match=cause):
        sweep(arguments)
