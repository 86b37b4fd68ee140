"""Make any text safe to print: in a terminal, a spreadsheet, Markdown or LaTeX."""

import html
import re
import unicodedata

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
# A lone sign (a strand) or before a plain number is no formula.
_FORMULA = re.compile(r"[\t\r]|\s*(?:[=@]|[-+](?!(?:\d*\.?\d+(?:[eE][-+]?\d+)?)?\Z))")
# An underscore inside a word is no emphasis, so `read_s` stays readable in the source.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])")

_PLAIN = re.compile(r"[A-Za-z0-9 .,:;/()+=]*")
_LATEX = {
    **{char: "\\" + char for char in "&%$#_{}"},
    # Braces keep these from being read as an option of the previous row's \\, or as a ligature.
    **{char: "{" + char + "}" for char in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r'\texttt{"}',
    "\N{DAGGER}": r"\dag{}",
    "\N{DOUBLE DAGGER}": r"\ddag{}",
    "\N{GREEK SMALL LETTER LAMDA}": r"$\lambda$",
    "\N{GREEK CAPITAL LETTER LAMDA}": r"$\Lambda$",
}
_GREEK = {
    "SMALL": "alpha beta gamma delta epsilon zeta eta theta iota kappa mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega",
    "CAPITAL": "Gamma Delta Theta Xi Pi Sigma Upsilon Phi Psi Omega",
}
_LATEX |= {
    unicodedata.lookup(f"GREEK {case} LETTER {name}"): f"$\\{name}$"
    for case, names in _GREEK.items()
    for name in names.split()
}
# What pdflatex sets with no further package: these signs, and letters under these accents.
_TYPESET = re.compile(
    "[ -~\xb0\xb1\xb5\xd7\xdf\xc6\xe6\xd8\xf8\u0141\u0142\u2013\u2014\u2018\u2019\u201c\u201d]"
)
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def visible(value: object) -> str:
    """``value`` as one line, with control characters spelt out."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], str(value))


def for_spreadsheet(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def for_markdown(text: str) -> str:
    return html.escape(_MARKDOWN.sub(r"\\\g<0>", visible(text)), quote=False)


def _latex_character(char: str) -> str:
    if char in _LATEX or _TYPESET.match(char):
        return _LATEX.get(char, char)
    parts = unicodedata.normalize("NFD", char)
    if parts[0].isascii() and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    return f"(U+{ord(char):04X})"


def for_latex(text: str) -> str:
    if _PLAIN.fullmatch(text):  # Nearly every cell, and much quicker.
        return text
    written = "".join(map(_latex_character, unicodedata.normalize("NFC", visible(text))))
    return re.sub(r"([-'])(?=\1)", r"\1{}", written)
