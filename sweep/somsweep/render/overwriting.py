"""Pages and figures are signed, and only a signed file is ever replaced."""

from pathlib import Path

from somcore.errors import InputError
from somsweep.engine.store.folder import replace_file

SIGNATURE = "Made by somsweep"
_PAGE_START = f"<!doctype html>\n<!-- {SIGNATURE} -->".encode()


def check_replaceable(path: Path) -> None:
    """Refuse a ``path`` that holds anything but a page or a figure that somsweep wrote."""
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return
    except OSError as error:
        raise InputError(f"{path}: cannot write there: {error.strerror}") from None
    # A user's own page may well have one of our figures inside it, signature and all.
    is_figure = path.suffix.lower() in (".svg", ".pdf", ".png")
    if not (SIGNATURE.encode() in content if is_figure else content.startswith(_PAGE_START)):
        raise InputError(
            f"{path}: somsweep did not write this file; move it or choose another name"
        )


def write_signed(files: dict[Path, bytes]) -> None:
    """Write each file whole, having first checked that none would replace a user's."""
    for path in files:
        check_replaceable(path)
    for path, content in files.items():
        write_whole(path, content)


def write_whole(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, content)
    except OSError as error:
        raise InputError(f"{path}: cannot write there: {error.strerror}") from None
