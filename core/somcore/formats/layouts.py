"""What each column of a table of intervals means: by its heading, or by the format that it is in.

A column's *kind* is what most of its cells hold, and a format is a run of kinds. So one odd cell
cannot make a file pass for a simpler format. The readers then insist on every cell that they use.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import takewhile

from somcore.errors import InputError
from somcore.formats.tables import MISSING, NUMBER, Cells, TextTable, columns_headed

# For each role, patterns of its plain headings, the preferred first.
_PLACE = "(pos.*|coord.*|loc.*|bp)?"
_HEADINGS = {
    "sequence": "chr|chrom|chromosome.* seq(uence)?(names?|id)|contig|scaffold|space",
    "drawing": "thick(start|end)|itemrgb|reserved|phase|frame",
    "start": f"(chrom|peak)?start (?!thick|block).*(start|begin){_PLACE}",
    "end": f"(chrom|peak)?end (?!thick).*(end|stop){_PLACE}",
    "length": "width length",
    "name": "factor name motif motifid peak(id|name).*",
    "strand": "(peak)?strand|orientation",
    "summit": f"abssummit (peak|rel)?summit{_PLACE}|pointsource|max.*region "
    "(peak|rel)?summit(offset|fromstart|region) offset|peak",
    "signal": "signal(value)? foldenrichment normalizedtagcount totalsignal|auc enrichment fc "
    "pileup|height|maxsignal",
    "pvalue": "(neg|minus)?log(10)?p(val|value)? p(val|value)?",
    "score": "score (overall|find)?peaks?score stat tags",
    "qvalue": "(neg|minus)?log(10)?(q|qval|qvalue|fdr) q(val|value)?|fdr|padj|adjp(val|value)?",
    "blockcount": "blockcount",
    "blocksizes": "blocksizes",
    "blockstarts": "(block|chrom)starts",
}

# The columns of formats that need no header, from the first that tells them apart. Summits and
# blocks are so telling that their formats are known even with columns of names added or lost.
_BED12 = "strand thickstart thickend itemrgb blockcount blocksizes blockstarts"
_TELLING = {
    "gappedPeak": f"{_BED12} signalvalue pvalue qvalue",
    "BED12": _BED12,
    "narrowPeak": "peakstrand signalvalue pvalue qvalue summitoffset",
    "MACS": "length abssummit pileup log10pvalue foldenrichment log10qvalue",
    "MACS 1": "length summit tags log10pvalue foldenrichment",
    "SEACR": "totalsignal maxsignal summitregion",
}
_FORMATS = _TELLING | {
    "broadPeak": "strand signalvalue pvalue qvalue",
    "BED8": "strand thickstart thickend",
    "BED6": "strand",
}

# The kinds are those of `_kinds_of`.
SUMMIT_KINDS = {"length", "position", "offset", "large"}
_WHOLE_KINDS = SUMMIT_KINDS | {"blank", "flag", "list", "digits"}
NUMBER_KINDS = _WHOLE_KINDS | {"number"}
# The kinds that each heading allows in its format's usual place. The others allow any number.
_USUAL = {
    "strand": {"blank", "sign", "flag"},
    "peakstrand": {"blank", "sign", "flag", "text"},  # Text is then refused, and not passed over.
    "thickstart": {"blank", "flag", "position"},
    "itemrgb": NUMBER_KINDS | {"text"},
    "signalvalue": NUMBER_KINDS - {"position"},
    "length": {"length"},
    "abssummit": {"position"},
    "summitregion": {"region"},
    **dict.fromkeys(["summit", "summitoffset"], SUMMIT_KINDS),
    **dict.fromkeys(["thickend", "blockcount", "blocksizes", "blockstarts"], _WHOLE_KINDS),
}
# Elsewhere a format must show more than blanks and small counts, which fit many places.
_MOVED = _USUAL | {
    "thickstart": _WHOLE_KINDS,
    "blockstarts": {"list"},
    "signalvalue": NUMBER_KINDS - {"position", "blank", "flag"},
    "summitoffset": {"position", "offset"},
}

_SIGNS = {"+": 1, "-": -1, "\N{MINUS SIGN}": -1, "\N{EN DASH}": -1}
_NO_VALUE = {"*", *MISSING} - set(_SIGNS)
STRANDS = {
    **dict.fromkeys(["1", "+1", "1.0", "plus", "forward", "fwd", "f"], 1),
    **dict.fromkeys(["-1", "-1.0", "minus", "reverse", "rev", "r"], -1),
    **dict.fromkeys(["0", "0.0", *map(str.lower, _NO_VALUE)], 0),
    **_SIGNS,
}
# Whole numbers as R ("1e+05"), pandas ("16.0") and people ("1,200") write them. A spreadsheet's
# "1.23E+08" has lost digits, and "1.200" may be 1200.
_WHOLE = re.compile(r"-?(\d{1,3}(,\d{3}){1,4}|\d{1,15}(\.00?)?|\d(\.\d+)?e\+[01]\d)", re.ASCII)
REGION = re.compile(r"(\S+?)[:_-](\d[\d,]*)[_-](\d[\d,]*)", re.ASCII)

TELLING_ROWS = 10  # In fewer rows, a pattern in a column may be chance.
_NEAR_START = 0.02  # Real summits do not mostly lie within this share of a peak from its start.

Span = tuple[str, int, int]  # A row's sequence, start and end, as they are written.


def whole(cell: str) -> int | None:
    """The whole number in a cell, however R, pandas or a person wrote it."""
    if len(cell) < 16 and cell.isdecimal():
        return int(cell)
    is_whole = _WHOLE.fullmatch(cell) and (value := float(cell.replace(",", ""))).is_integer()
    return int(value) if is_whole else None


@cache
def role_of(heading: str) -> str | None:
    return next((role for role in _HEADINGS if column_of([heading], role) is not None), None)


def column_of(headings: Cells, role: str) -> int | None:
    """The column with the best heading for a role."""
    return next(iter(columns_headed(headings, _HEADINGS[role])), None)


def kind_of(cells: Sequence[str], spans: Sequence[Span]) -> str:
    """The first kind that at least half of a column's values are of."""
    nearest = _NEAR_START if len(spans) >= TELLING_ROWS else 0
    rows = zip(cells, spans, strict=True)
    tests = [_kinds_of(cell, span, nearest) for cell, span in rows if cell not in _NO_VALUE]
    if not tests:
        return "blank"
    return next((kind for kind in tests[0] if most(each[kind] for each in tests)), "text")


def most(verdicts: Iterable[object]) -> bool:
    """Whether at least half are true."""
    votes = list(map(bool, verdicts))
    return 2 * sum(votes) >= len(votes)


def _kinds_of(cell: str, span: Span, nearest: float) -> dict[str, object]:
    (sequence, start, end), value, region = span, whole(cell), REGION.fullmatch(cell)
    return {
        "sequence": cell == sequence and value is None,
        "sign": value is None and STRANDS.get(cell.lower().removeprefix("'")),
        # Not the peak's own region, which often serves as its name.
        "region": region and region.group(2, 3) != (str(start), str(end)),
        "flag": value in (0, 1, -1),
        "list": cell.startswith("0,"),
        "length": value in (end - start, end - start + 1),
        "position": value is not None and 0 < start <= value <= end,
        "offset": value is not None and nearest * (end - start) <= value <= end - start,
        "large": value is not None and value > end - start,
        "digits": value is not None or cell.replace(",", "").isdecimal(),
        "number": NUMBER.fullmatch(cell),
    }


def recognise(table: TextTable, kinds: Cells, announced: str | None) -> tuple[str, Cells]:
    """The format that explains most columns, and the headings with those that it implies.

    A format that the file has announced is read as that or refused, unless a header says more.
    """
    # R numbers the columns of a file without a header. A GRanges keeps those names, after a column
    # of strands of its own that may be blank.
    end = column_of(table.header, "end") or 0
    first = table.header.index("v4") if "v4" in table.header[end:] else end + 1
    headings = [
        "" if re.fullmatch(r"(v|x|column|unnamed)?\d+", heading) or set(cells) == {"*"} else heading
        for heading, cells in zip(table.header, table.columns, strict=True)
    ]
    if announced not in _FORMATS or len(list(filter(role_of, headings))) > 3:
        announced = None
    # Where bedtools has joined two files, the second interval's columns are not this one's.
    after = list(takewhile(lambda at: kinds[at] != "sequence", range(first, len(kinds))))
    format, layout = next(_fitting(headings, kinds, after, announced), ("", {}))
    if announced and not format:
        format, layout = announced, _as_announced(table, kinds, after, announced)
    layout = layout or {at: "strand" for at in after[:4] if kinds[at] == "sign"}
    # The score stands before the strand, or last of BED's five columns.
    strands = [at for at, heading in layout.items() if role_of(heading) == "strand"]
    for at in [strands[0] - 1] if strands else after[1:] * (len(after) == 2):
        if not headings[at] and kinds[at] in NUMBER_KINDS:
            layout.setdefault(at, "score")
    if after and kinds[first] == "length" and not headings[first]:
        layout[first] = "length"
    layout = {first: "name"} | layout if layout else {}
    implied = [each if role_of(each) else layout.get(at, each) for at, each in enumerate(headings)]
    return format or ("a table" if any(headings[first:]) else "BED"), implied


def _fitting(
    headings: Cells, kinds: Cells, after: list[int], announced: str | None
) -> Iterator[tuple[str, dict[int, str]]]:
    """Each format is tried after a name and a score, and then with the columns of text left out."""
    names = len(list(takewhile(lambda at: kinds[at] == "text", after)))
    usual = [(after[max(names, 1) + 1 :], _USUAL), (after[2:], _USUAL)]
    moved = [([at for at in after if kinds[at] != "text"][start:], _MOVED) for start in range(5)]
    is_headed = any(headings[at] for at in after[2:5])
    for format in [announced] if announced else _TELLING if is_headed else _FORMATS:
        wanted = _FORMATS[format].split()
        layouts = [
            dict(zip(run, wanted, strict=False))
            for run, allowed in usual + (moved if announced or format in _TELLING else [])
            if len(run) >= len(wanted)
            if all(
                kinds[at] in allowed.get(each, NUMBER_KINDS)
                and role_of(headings[at]) in (None, role_of(each))
                for at, each in zip(run, wanted, strict=False)
            )
        ]
        if layouts:
            yield format, min(layouts, key=lambda layout: "text" in (kinds[at] for at in layout))


def _as_announced(table: TextTable, kinds: Cells, after: list[int], format: str) -> dict[int, str]:
    """The format in its usual place, if all that it lacks is summits, which may be missing."""
    wanted, cause = _FORMATS[format].split(), f"the file's name or track line says {format}"
    layout = dict(zip(after[2:], wanted, strict=False))
    for at, heading in layout.items():
        if heading != "summitoffset" and kinds[at] not in _USUAL.get(heading, NUMBER_KINDS):
            raise InputError(f"{table.misfit(0, at, f'its {heading}')}; {cause}")
    if len(layout) < len(wanted):
        count = f"it has {len(after) + 3} columns, not {len(wanted) + 5}"
        raise InputError(f"{table.place(0)}: {count}; {cause}")
    return layout
