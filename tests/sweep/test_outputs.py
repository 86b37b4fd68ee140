import hashlib

import pytest

from somcore.errors import InputError
from somsweep.outputs import check_outputs, write_outputs


def test_our_files_are_replaced_until_the_user_edits_one(tmp_path):
    write_outputs(tmp_path, {"a.tsv": "1", "more/b.tsv": "2"})
    write_outputs(tmp_path, {"a.tsv": "3", "more/b.tsv": "4"})
    (tmp_path / "more/b.tsv").write_text("4, and my notes")
    with pytest.raises(InputError, match=r"b\.tsv would be replaced, but .* was edited"):
        write_outputs(tmp_path, {"a.tsv": "5", "more/b.tsv": "6"})
    assert (tmp_path / "a.tsv").read_text() == "3"


def test_files_of_the_first_release_are_known_as_ours(tmp_path):
    listed = f"somsweep files, format version 1\n{hashlib.sha256(b'old').hexdigest()}\n"
    (tmp_path / ".somsweep-files").write_text(listed)
    (tmp_path / "motifs.tsv").write_text("old")
    (tmp_path / "report.html").write_bytes(b"<!doctype html>\n<!-- Made by somsweep -->\n<html>")
    (tmp_path / "logo.svg").write_text("<svg><dc:title>Made by somsweep</dc:title></svg>")
    (tmp_path / "spec.toml").write_text("new")  # The demo kept no hashes.
    names = ["motifs.tsv", "report.html", "logo.svg", "spec.toml"]
    write_outputs(tmp_path, dict.fromkeys(names, "new"))
    assert {(tmp_path / name).read_text() for name in names} == {"new"}


def test_a_page_leaves_no_hidden_file_beside_it(tmp_path):
    write_outputs(tmp_path, {"page.html": "<!doctype html>\n<!-- Made by somsweep -->"})
    assert [path.name for path in tmp_path.iterdir()] == ["page.html"]


def test_a_file_is_no_folder_for_outputs(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(InputError, match="notes is not a folder"):
        check_outputs(tmp_path / "notes" / "out", ["a.tsv"])
