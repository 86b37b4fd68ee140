from random import Random

import numpy as np
import pytest

from somcore.errors import InputError
from somcore.formats.dissimilarities import read_dissimilarities
from support.dialects import moved, write_table

MATRIX = [[0, 1.5, 2], [1.5, 0, 3], [2, 3, 0]]
ROWS = "a,0,1.5,2\nb,1.5,0,3\nc,2,3,0\n"


def read(tmp_path, text):
    path = tmp_path / "matrix.txt"
    path.write_bytes(text.encode())
    return read_dissimilarities(path)


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        "id,a,b,c\n" + ROWS,
        ",a,b,c\n" + ROWS,
        ",0,1,2\n" + ROWS,
        ("id,a,b,c\n" + ROWS).replace(",", "\t"),
        ("\ufeffid,a,b,c\n" + ROWS + ",,,\n").replace("\n", "\r\n").replace(",", ";"),
        ("id,a,b,c\n" + ROWS).replace("\n", ",\n"),
        '"a" "b" "c"\n"a" 0 1.5 2\n"b" 1.5 0 3\n"c" 2 3 0\n',
        '"c" "a" "b"\n"a" 2 0 1.5\n"b" 3 1.5 0\n"c" 0 2 3\n',
        '"","V1","V2","V3"\n' + ROWS,
        "    3\n" + ROWS.replace(",", "   "),
        "id,c,a,b\na,2,0,1.5\nb,3,1.5,0\nc,0,2,3\n",
        "a,1e-17,1.5,2\nb,1.5,0,3\nc,2,3,0\n",
        "Distances,2024\nsep=,\nid,a,b,c\n" + ROWS,
        ROWS.replace(",", ";").replace(".", ","),
        "a\nb 1.5\nc 2 3\n",
        "3\na\nb 1.5\nc 2 3\n",
        "id,a,b,c\na,0,,\nb,1.5,0,\nc,2,3,0\n",
    ],
)
def test_files_as_programs_save_them(tmp_path, text):
    ids, matrix = read(tmp_path, text)
    assert ids == ("a", "b", "c")
    np.testing.assert_array_equal(matrix, MATRIX)


@pytest.mark.parametrize("header", [",0,1,2\n", "id,0,1,2\n", ""])
def test_ids_may_be_numbers(tmp_path, header):
    ids, matrix = read(tmp_path, header + "0,0,1.5,2\n1,1.5,0,3\n2,2,3,0\n")
    assert ids == ("0", "1", "2")
    np.testing.assert_array_equal(matrix, MATRIX)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "two rows"),
        (">a\nACGT\n", "FASTA"),
        ("a,0,1.5,2\nb,1.5,0,3\n", "should be square"),
        ("0,1.5,2\n1.5,0,3\n2,3,0\n", "own id"),
        (ROWS.replace("c,", "b,"), "line 3: a second row begins 'b'"),
        (ROWS.replace("3\n", "NA\n"), "line 2: 'NA' is not a number"),
        (ROWS.replace("3\n", "nan\n"), "b to c is nan"),
        (ROWS.replace("3\n", "4\n"), "b to c is 4, .* symmetric"),
        (ROWS.replace("3", "-3"), "never negative"),
        ("id,a,b\na,1,0.3\nb,0.3,1\n", "similarities"),
        ("a,1,0.3\nb,0.3,1\n", "similarities"),
        ("id;a;b\na;0;1,500\nb;1,500;0\n", "decimals with a point"),
        ("id,b,a,x\n" + ROWS, "header's ids"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"matrix\.txt.*{cause}"):
        read(tmp_path, text)


def test_any_dialect_and_order_of_columns_gives_the_matrix_or_names_the_gap(tmp_path):
    for seed in range(60):
        random, points = Random(seed), np.random.default_rng(seed).random(2 + seed % 5)
        ids, matrix = [f"p{n}" for n in range(len(points))], abs(points - points[:, None]).round(4)
        header, rows = moved(random, ids, matrix.tolist())
        if has_gap := seed % 4 == 0:
            rows[-1][0] = None
        rows = [[item, *row] for item, row in zip(ids, rows, strict=True)]
        text = write_table(random, ["id", *header], rows, may_number_rows=False)
        if has_gap:
            with pytest.raises(InputError, match=r"is not a number|needs a finite number"):
                read(tmp_path, text)
        else:
            assert read(tmp_path, text)[1].tolist() == matrix.tolist(), text
