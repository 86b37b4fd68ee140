from random import Random

import pytest

from somcore.errors import InputError
from somcore.formats.ids import Directory
from somcore.formats.sets import read_sets, read_values, sets_in_memory
from support.dialects import moved, write_table

IDS = ["ARG5,6", "b", "c", "d", "e", "f", "g", "h"]
UP, DOWN = IDS[:4], IDS[4:]
ROWS = [(name, "up" if name in UP else "down") for name in IDS]


@pytest.fixture
def directory():
    return Directory("sequence", [(name, row) for row, name in enumerate(IDS)])


def lines(form, header=""):
    return header + "".join(form.format(*row, n=n) + "\n" for n, row in enumerate(ROWS))


@pytest.mark.parametrize(
    "text",
    [
        "up\tna\tARG5,6\tb\tc\td\ndown\t\te\tf\tg\th\t\t\n",
        lines("{0}\t{1}"),
        lines("{1}\t{0}", "cluster\tgene\r\n"),
        lines("{0} {1}"),
        lines('{n},"{0}",{1}', ",id,kind\n"),
        lines('"{0}"\t"{1}"', '"x"\n'),
        lines("{0}\t0.{n}\tchr1\t{1}", "# Made by R\nid\tp\tchromosome\tCluster\n")
        + "i\t1\tchr1\tNA",
        "up\tdown\nARG5,6\te\nb\tf\nc\tg\nd\th\n",
        "Our lists\n\nup\tdown\nARG5,6\te\nb\tf\nc\tg\nd\th\n",
        lines("{0};{1}", "sep=;\nThe clusters;\ngene;cluster\n"),
        ">up\nARG5,6\nb\nc\nd\n>down\ne\nf\ng\nh\n",
        "[up]\nARG5,6\nb\nc\nd\n\n[down]\ne\nf\ng\nh\n",
        "up:\n  - ARG5,6\n  - b\n  - c\n  - d\ndown:\n  - e\n  - f\n  - g\n  - h\n",
    ],
)
def test_every_layout_gives_the_same_sets(write, directory, text):
    sets = read_sets(write(text), directory)
    assert {name: list(filter(None, each)) for name, each in sets.items()} == {
        "up": UP,
        "down": DOWN,
    }


@pytest.mark.parametrize("header", ["", "# Ours\n", "set\tgenes\n"])
@pytest.mark.parametrize("after_name", ["\t", ": ", ",", " "])
@pytest.mark.parametrize("between", [",", ", ", " ", ";"])
def test_a_line_for_each_set_is_not_read_as_columns(write, directory, header, after_name, between):
    sets = {"up": IDS[1:4], "down": DOWN}
    between = " " if after_name == " " else between
    text = "".join(f"{name}{after_name}{between.join(ids)}\n" for name, ids in sets.items())
    assert read_sets(write(header + text), directory) == sets


@pytest.mark.parametrize("title", ["", "Our lists\n"])
def test_numbered_rows_are_not_read_as_sets(write, directory, title):
    text = title + '"","x","y","z"\n"1","b","d","f"\n"2","c","e","g"\n'
    assert read_sets(write(text), directory) == {"x": ["b", "c"], "y": ["d", "e"], "z": ["f", "g"]}


def test_json_is_refused_by_name(write, directory):
    with pytest.raises(InputError, match="JSON is not read"):
        read_sets(write('{"up": ["b", "c", "d"], "down": ["e", "f", "g"]}'), directory)


@pytest.mark.parametrize(
    "text",
    ["b\nc\nd\n", "gene\r\nb\r\n\r\nc\r\nd", "b, c, d\n", "b c d", "id,fc\nb,1.5\nc,2\nd,-1\n"],
)
def test_a_list_is_one_set_named_for_its_file(write, directory, text):
    assert read_sets(write(text, "up.txt"), directory) == {"up": ["b", "c", "d"]}


@pytest.mark.parametrize("form", ["{}\n", "{}\tup\n"])
def test_a_misspelt_first_name_is_not_taken_for_a_header(write, directory, form):
    path = write("".join(map(form.format, ["bb", "c", "d", "e"])), "up.txt")
    assert read_sets(path, directory) == {"up": ["bb", "c", "d", "e"]}


def test_sets_may_be_named_like_their_members(write, directory):
    text = "".join(f"{'b' if name in UP else 'e'}\t{name}\n" for name in IDS)
    assert read_sets(write(text), directory) == {"b": UP, "e": DOWN}


def test_a_column_is_asked_for_where_several_would_do(write, directory):
    path = write(lines("{0}\t{1}\tx", "id\tday\tbatch\n"))
    with pytest.raises(InputError, match="day, batch could each hold the sets"):
        read_sets(path, directory)
    assert list(read_sets(path, directory, column="day")) == ["up", "down"]
    with pytest.raises(InputError, match="did you mean 'day'"):
        read_sets(path, directory, column="days")


def test_values_are_the_log_fold_changes_unless_a_column_is_named(write, directory):
    path = write(";baseMean;log2FoldChange;lfcSE;padj\nb;10;-1,5;1;0,1\nc;20;2;1;NA\n")
    assert dict(read_values(path, directory)) == {"b": -1.5, "c": 2}
    assert dict(read_values(path, directory, column="baseMean")) == {"b": 10, "c": 20}


def test_values_are_found_under_a_title_and_none_is_lost_silently(write, directory):
    table = "Day 2,,\ngene,baseMean,logFC\nb,10,\N{MINUS SIGN}1.5\nc,20,2\n"
    assert dict(read_values(write(table), directory)) == {"b": -1.5, "c": 2}
    with pytest.raises(InputError, match=r"line 5: column 3 should be a number .* '\(3\)'"):
        read_values(write(table + "d,5,(3)\n"), directory)


def test_a_set_that_is_spelt_in_two_ways_is_refused(write, directory):
    with pytest.raises(InputError, match="both 'Up' and 'up'"):
        read_sets(write(lines("{0}\t{1}").replace("up", "Up", 1)), directory)


def test_sets_and_values_in_any_dialect_and_order_of_columns(write):
    names = [f"g{number}" for number in range(12)]
    directory = Directory("gene", [(name, row) for row, name in enumerate(names)])
    for seed in range(100):
        random = Random(seed)
        rows = [[name, f"set {at % 2}", at - 3.5, random.random()] for at, name in enumerate(names)]
        text = write_table(random, *moved(random, ["gene", "cluster", "log2FC", "padj"], rows))
        path = write(random.choice(["", "Results\n\n", "# Made by R\n"]) + text)
        assert read_sets(path, directory) == {"set 0": names[::2], "set 1": names[1::2]}, text
        assert dict(read_values(path, directory)) == {row[0]: row[2] for row in rows}, text


def test_sets_in_memory_go_either_way():
    assert sets_in_memory(dict(ROWS)) == sets_in_memory({"up": UP, "down": tuple(DOWN)})


def test_names_match_loosely_but_exactly_first():
    directory = Directory("gene", [("dl", 0), ("Dl", 1), ("ENSG00000141510.16", 2)], [("Dl", 3)])
    names = ["dl", "Dl", "ENSG00000141510", "ensg00000141510.9", "Dl2"]
    assert list(map(directory.find, names)) == [0, 1, 2, 2, None]


def test_unknown_names_are_listed_and_too_many_are_refused(directory, caplog):
    assert list(directory.rows([*UP, "zz"], "up.txt")) == UP
    assert "up.txt: 1 of 5 names match no sequence, and are left out: zz" in caplog.text
    with pytest.raises(InputError, match="2 of 4 names match no sequence: y, z"):
        directory.rows(["b", "c", "y", "z"], "up.txt")
