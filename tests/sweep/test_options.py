import click
import pytest
from click.testing import CliRunner

from somsweep.cli import options


def test_pairs_split_at_the_first_equals_sign_and_selections_add_up():
    @click.command()
    @options.selection
    @options.pairs("--path", metavar="NAME=DIR", example="data=here", help="")
    def command(sel, path):
        return sel, path

    words = ["--sel", "algorithm=a", "--sel", " algorithm = b,c", "--path", "data=run=1"]
    given = CliRunner().invoke(command, words, standalone_mode=False).return_value
    assert given == ({"algorithm": ["a", "b,c"]}, {"data": "run=1"})


@pytest.mark.parametrize("text", ["epochs", "=5", "epochs="])
@pytest.mark.parametrize(
    "words",
    [("run", "x", "-o", "y", "--path"), ("cluster", "x", "--set"), ("report", "x", "--sel")],
)
def test_half_a_pair_is_refused_with_an_example(cli, words, text):
    result = cli(*words, text)
    assert result.exit_code == 2
    assert f"'{words[-1]}': '{text}': write " in result.stderr
