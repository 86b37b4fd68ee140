from pathlib import Path

import click
import pytest

import somsweep
from somcore.motifs.planted import markov_sequences, plant, random_matrix
from somsweep.cli.main import main
from support.sweeping import write

pytestmark = pytest.mark.usefixtures("here")


def leaves(command, words=()):
    if not isinstance(command, click.Group):
        yield words
        return
    context = click.Context(command)
    for name in command.list_commands(context):
        yield from leaves(command.get_command(context, name), (*words, name))


@pytest.mark.parametrize("words", list(leaves(main)), ids=" ".join)
def test_every_help_has_an_example(cli, words):
    assert f"  somsweep {' '.join(words)} " in cli(*words, "--help").stdout


@pytest.mark.parametrize("name", somsweep.__all__)
def test_every_public_name_is_documented(name):
    assert getattr(somsweep, name).__doc__


def test_the_demo_finds_its_motif_and_repeats_nothing(cli):
    first = cli("demo", "-o", "demo")
    assert first.exit_code == 0 and "Robustness of f_measure" in first.stdout
    assert str(Path("demo/cube.zarr")) in first.stderr and Path("demo/report.html").exists()
    found = somsweep.open("demo").f_measure.sel(dataset="strong", algorithm="read", candidate=0)
    assert found.mean() > 0.8
    log = Path("demo/cells.somlog").read_bytes()
    assert cli("demo", "-o", "demo").stdout == first.stdout
    assert Path("demo/cells.somlog").read_bytes() == log


def test_the_demo_replaces_nobodys_spec(cli):
    write("spec.toml", "# Mine.")
    assert cli("demo", "-o", ".").exit_code == 2
    assert [path.name for path in Path().iterdir()] == ["spec.toml"]


def test_init_pairs_keys_with_their_sequences(cli):
    Path("specs").mkdir()
    for name, width in (("lex", 8), ('lex "A"', 12)):
        planted = plant(markov_sequences(6, 60), {"a": random_matrix(width)})
        planted.write(f"{name}.fa", f"{name}.sites.bed")
    assert cli("init", *sorted(Path().glob("lex*")), "-o", "specs/s.toml").exit_code == 0
    cube = somsweep.run("specs/s.toml", "out", workers=0, sel={"seed": 0, "map_size": 10})
    assert cube.known_width.to_series().to_dict() == {"lex": 8, 'lex "A"': 12}
    assert cube.f_measure.count() > 0
    assert "exists already" in cli("init", "lex.fa", "-o", "specs/s.toml").stderr


def test_init_gives_proteins_a_sweep_of_families(cli):
    write("p.fa", "".join(f">p{n}\nMKVLEEPQFILRW{'ACDEF'[n % 5] * n}\n" for n in range(20)))
    write("kinds.csv", "".join(f"p{n},{n % 2}\n" for n in range(20)))
    assert cli("init", "p.fa", "kinds.csv").exit_code == 0
    cube = somsweep.run("spec.toml", "out", workers=0, sel={"seed": 0, "map_size": 4})
    assert cube.accuracy.count() == 2


def test_a_first_dry_run_times_a_built_in_method_and_writes_nothing():
    plant(markov_sequences(6, 60), {"a": random_matrix(8)}).write("a.fa", "a.bed")
    spec = {"datasets": {"a": {"sequences": "a.fa"}}, "axes": {"algorithm": "read", "seed": [0, 1]}}
    standing = somsweep.dry_run(spec, "out").standing
    assert standing.pending == 2 and standing.seconds_left > 0
    assert not Path("out").exists()
