"""What each column of a table of intervals means: by its heading, or by the format that it is in.

A format is recognised by what most of its cells hold, so one odd cell cannot make a file pass for a
simpler format. The readers then insist on every cell of the columns that they use.
"""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cache
from itertools import starmap, takewhile
from statistics import median
from typing import NamedTuple

from somcore.errors import InputError
from somcore.formats.text import MISSING

# For each role, patterns of its headings, the preferred first. Headings are compared in lower case
# and without punctuation, since R rewrites that.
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
# blocks are so telling that their formats are known wherever they begin, and under any headings.
_BED12 = "strand thickstart thickend itemrgb blockcount blocksizes blockstarts"
_TELLING = {
    "gappedPeak": f"{_BED12} signalvalue pvalue qvalue",
    "BED12": _BED12,
    "narrowPeak": "strand signalvalue pvalue qvalue summitoffset",
    "MACS": "length abssummit pileup log10pvalue foldenrichment log10qvalue",
    "MACS 1": "length summit tags log10pvalue foldenrichment",
    "SEACR": "totalsignal maxsignal summitregion",
}
_PLAIN = {
    "broadPeak": "strand signalvalue pvalue qvalue",
    "BED8": "strand thickstart thickend",
    "BED6": "strand",
}
_FORMATS = _TELLING | _PLAIN
GFF = ["seqid", "source", "name", "start", "end", "score", "strand", "phase"]
_NO_NUMBER = {"0", "-1"}  # What ENCODE's formats hold where they have no value.
_NUMBERED = re.compile(r"(v|x|column|unnamed)?\d+")
_ONLY_HOMER = re.compile(r"(peakid|name)cmd|normalizedtagcount|focusratio")
_ANNOUNCED = {name.lower(): name for name in ("narrowPeak", "broadPeak", "gappedPeak", "BED12")}
_ANNOUNCED |= dict.fromkeys(["gff", "gff3", "gtf"], "GFF")
_MOST_COLUMNS = 20  # No format reaches further past the end.
_HIGHEST_CHROMOSOME = 99  # What tells a column of numbered chromosomes from one of starts.

SIGNS = {"+": 1, "-": -1, "\N{MINUS SIGN}": -1, "\N{EN DASH}": -1}
STRANDS = {
    **dict.fromkeys(["1", "+1", "1.0", "plus", "forward", "fwd", "f"], 1),
    **dict.fromkeys(["-1", "-1.0", "minus", "reverse", "rev", "r"], -1),
    **dict.fromkeys(["*", "0", "0.0", *map(str.lower, MISSING)], 0),
    **SIGNS,
}
NUMBER = re.compile(r"(< ?)?[-+]?(\.?\d[\d.,]*(e[-+]?\d+)?|inf)", re.ASCII | re.IGNORECASE)
# Whole numbers as R ("1e+05"), pandas ("16.0") and people ("1,200") write them. A spreadsheet's
# "1.23E+08" has lost digits, and "1.200" may be 1200.
_WHOLE = re.compile(r"-?(\d{1,3}(,\d{3}){1,4}|\d{1,15}(\.00?)?|\d(\.\d+)?e\+[01]\d)", re.ASCII)
REGION = re.compile(r"(\S+?)[:_-](\d[\d,]*)[_-](\d[\d,]*)", re.ASCII)

TELLING_ROWS = 10  # In fewer rows, a pattern in a column may be chance.
_NEAR_START = 0.02  # Real summits do not mostly lie within this share of a peak from its start.

Cells = list[str]


class Row(NamedTuple):
    """A line of a file, and its interval as it is written there."""

    cells: Cells
    place: str
    sequence: str
    start: int
    end: int

    def holds(self, cell: str) -> bool:
        """Whether a cell is a position within the interval."""
        return (value := whole(cell)) is not None and self.start <= value <= self.end

    def misfit(self, column: int, wanted: str) -> InputError:
        cell = self.cells[column][:80]
        return InputError(f"{self.place}: column {column + 1} should be {wanted}, not {cell!r}")


def whole(cell: str) -> int | None:
    """The whole number in a cell, however R, pandas or a person wrote it."""
    if len(cell) < 16 and cell.isdecimal():
        return int(cell)
    is_whole = _WHOLE.fullmatch(cell) and (value := float(cell.replace(",", ""))).is_integer()
    return int(value) if is_whole else None


def is_missing(cell: str) -> bool:
    return cell not in SIGNS and cell in MISSING


def are_numbers(*cells: str) -> bool:
    return all(map(NUMBER.fullmatch, cells))


def given(sample: Sequence[Row], column: int) -> Cells:
    """A column's cells, without the missing ones."""
    return [row.cells[column] for row in sample if not is_missing(row.cells[column])]


@cache
def role_of(heading: str) -> str | None:
    return next((role for role in _HEADINGS if column_of([heading], role) is not None), None)


def column_of(headings: Sequence[str], role: str) -> int | None:
    """The column with the best heading for a role."""
    for pattern in _HEADINGS[role].split():
        for column, heading in enumerate(headings):
            if re.fullmatch(pattern, heading[:40]):
                return column
    return None


def position_columns(headings: Cells) -> tuple[int, ...]:
    """The columns of sequence, start and end; none if these headings do not name them."""
    sequence, start, end = (column_of(headings, role) for role in ("sequence", "start", "end"))
    if (not start and sequence is None) or start is None or end is None:
        return ()
    return start - 1 if sequence is None else sequence, start, end


def announced_format(file: str, comments: Cells) -> str | None:
    """The format that a track line or GFF's first line names, or else the file's suffix."""
    said = re.findall(r"^(?:track\b.*\btype=\W?|##(?=gff))(\w+)", "\n".join(comments), re.M)
    suffix = re.findall(r"\.(\w+?)(?:\.txt|\.[ct]sv)?(?:\.b?gz|\.bz2|\.xz|\.zst)?$", file)
    return next(filter(None, (_ANNOUNCED.get(word.lower()) for word in said + suffix)), None)


def place_header(
    sample: list[Cells], header: Cells, announced: str | None, ids: Container[str], is_plain: bool
) -> Cells:
    """A heading for each column, so that three name the interval, or one is its "region"."""
    width, named = len(sample[0]), position_columns(header)
    shift = _shift(sample, named, width - len(header), ids) if named else None
    if shift is not None or (named and is_plain):  # A comment may only seem to be a header.
        # R gives its row names no heading, so that the header stands too far to the left.
        return ([""] * (shift or 0) + header + [""] * width)[:width]
    if announced == "GFF" or _most(map(_is_gff, sample)):
        return (GFF + [""] * width)[:width]
    # A header may name the positions in words that we do not know, and still name the rest.
    shift = _shift(sample, (0, 1, 2), min(width - 3, 2), ids)
    headings = ([""] * width + (header if width - len(header) <= (shift or 1) else []))[-width:]
    regions = [column for column, cell in enumerate(sample[0]) if REGION.fullmatch(cell)]
    if shift is None and regions and not ids:
        return [*headings[: regions[0]], "region", *headings[regions[0] + 1 :]]
    others = ["" if role_of(each) in ("sequence", "start", "end") else each for each in headings]
    return [*others[: shift or 0], "chr", "start", "end", *others[(shift or 0) + 3 :]]


def recognise(
    sample: list[Row], headings: Cells, announced: str | None, has_plain_header: bool
) -> tuple[str, Cells]:
    """The format that explains most columns, and the headings with those that it implies.

    A format that the file has announced is read as that or refused, unless a header says more.
    """
    end = position_columns(headings)[2]
    if headings[: len(GFF)] == GFF:
        return "GFF", headings
    if _is_homers(sample, headings, has_plain_header):
        implied = [*headings[:4], "strand", "score", *headings[6:]][: len(headings)]
        return "HOMER", implied if end == 3 and not any(headings[4:]) else headings
    # R numbers the columns of a file without a header. A GRanges keeps those names, after a column
    # of strands of its own that may be blank.
    first = headings.index("v4") if "v4" in headings[end:] else end + 1
    headings = [
        "" if _NUMBERED.fullmatch(heading) or set(given(sample, column)) == {"*"} else heading
        for column, heading in enumerate(headings)
    ]
    if announced not in _FORMATS or len(list(filter(role_of, headings))) > 3:
        announced = None
    name, layout = _Columns(sample, headings, first).layout(announced)
    implied = [each if role_of(each) else layout.get(at, each) for at, each in enumerate(headings)]
    return name or ("a table" if any(headings[first:]) else "BED"), implied


def could_be_offsets(sample: Sequence[Row], column: int) -> bool:
    """Tells summits from small counts, such as bedtools appends to broadPeak."""
    shares = [
        offset / (row.end - row.start)
        for row in sample
        if (offset := whole(row.cells[column])) is not None
        if offset >= 0 and row.end - row.start > 1 / _NEAR_START
    ]
    return len(shares) < TELLING_ROWS or median(shares) > _NEAR_START


def _most(verdicts: Iterable[object]) -> bool:
    """Whether at least half are true, and there are any."""
    votes = list(map(bool, verdicts))
    return 2 * sum(votes) >= max(len(votes), 1)


def _shift(
    sample: list[Cells], columns: Sequence[int], most: int, ids: Container[str]
) -> int | None:
    """How many columns of row names or ids stand before ``columns``; None if no number fits."""

    def triples(shift: int) -> list[Cells]:
        return [[cells[column + shift] for column in columns] for cells in sample]

    def is_interval(chromosome: str, start: str, end: str) -> bool:
        number, first, last = whole(chromosome) or 0, whole(start), whole(end)
        return number <= _HIGHEST_CHROMOSOME and first is not None and first <= (last or -1)

    def merit(shift: int) -> tuple[int, bool, int]:
        # Where chromosomes are numbers, row names, chromosome and start pass for an interval too.
        named = sum(row[0] in ids for row in triples(shift))
        are_intervals = _most(starmap(is_interval, triples(shift)))
        return named, are_intervals, shift if has_row_names and not ids else -shift

    has_row_names = len({next(filter(None, cells), "") for cells in sample}) == len(sample)
    shifts = range(min(most, 5) + 1)
    fitting = [at for at in shifts if _most(are_numbers(*row[1:]) for row in triples(at))]
    # Beside a region, two columns of numbers may well be something else.
    if any(map(REGION.fullmatch, sample[0])) and not ids:
        fitting = [shift for shift in fitting if merit(shift)[1]]
    return max(fitting, key=merit, default=None)


def _is_gff(cells: Cells) -> bool:
    return (
        len(cells) >= len(GFF)
        and (are_numbers(*cells[3:5]) and not are_numbers(cells[2]))
        and cells[6].lower() in STRANDS
        and (cells[7] in ("0", "1", "2") or is_missing(cells[7]))
    )


def _is_homers(sample: list[Row], headings: Cells, has_plain_header: bool) -> bool:
    """HOMER's tables, and featureCounts' too, begin with an id, an interval and a strand."""
    sequence, _, end = position_columns(headings)
    has_id = {"peakid", "geneid"} & {*headings[:sequence]} or {"peakid", "peakscore"} <= {*headings}
    if (has_id and "start" in headings) or any(map(_ONLY_HOMER.match, headings)):
        return True
    if (sequence, end) != (1, 3) or role_of(headings[0]) not in (None, "name"):
        return False
    cells = given(sample, 4) if headings[4:5] in ([""], ["strand"]) else []
    # Under an ordinary header, only the 0s and 1s tell HOMER's table from anybody's.
    notation = ("0", "1") if has_plain_header else STRANDS
    return _most(cell in notation for cell in cells) and not (has_plain_header and "-1" in cells)


class _Columns:
    """The columns from ``first`` on, which follow the interval, to lay formats over."""

    def __init__(self, sample: list[Row], headings: Cells, first: int) -> None:
        self.sample, self.headings = sample, headings
        cells, sequence = sample[0].cells, sample[0].sequence
        # Where bedtools has joined two files, the second interval's columns are not this one's.
        joined = [
            at for at in range(first, len(cells)) if cells[at] == sequence and not whole(cells[at])
        ]
        last = max(at for at in range(len(cells)) if any(row.cells[at] for row in sample))
        self.all = list(range(first, min(first + _MOST_COLUMNS, last + 1, *joined)))
        kinds = ("score", "strand", "summitregion")
        self.typed = [at for at in self.all if any(self._holds(at, kind) for kind in kinds)]

    def layout(self, announced: str | None) -> tuple[str, dict[int, str]]:
        """The first format that fits, and the heading that it gives to each of its columns."""
        name, layout = next(self._fitting(announced), ("", {}))
        if announced and not name:
            raise self._misfit(announced)
        # Columns that are left over may still be a length, a strand, a score and a name.
        left = [at for at in self.all[:4] if at not in layout]
        signs = [at for at in left if _most(map(SIGNS.get, given(self.sample, at)))]
        if signs and not name:
            layout[signs[0]] = "strand"
        # The score stands before the strand, or last of BED's five columns.
        scores = [at - 1 for at in layout if layout[at] == "strand"]
        scores = scores or self.all[1:] * (len(self.all) == 2)
        for heading, places in [("length", self.all[:1]), ("score", scores)]:
            for at in set(places).intersection(left):
                if not self.headings[at] and self._holds(at, heading):
                    layout.setdefault(at, heading)
        return name, dict.fromkeys(self.all[:1] if layout else [], "name") | layout

    def _fitting(self, announced: str | None) -> Iterator[tuple[str, dict[int, str]]]:
        """Each format is tried in its usual place, and then with names added or lost."""
        names = len(list(takewhile(lambda at: at not in self.typed, self.all)))
        usual = [self.all[max(names, 1) + 1 :], self.all[2:]]
        moved = [self.typed[start:] for start in range(4)]
        is_headed = any(self.headings[at] for at in self.all[2:5])
        for name in [announced] if announced else _TELLING if is_headed else _FORMATS:
            wanted = _FORMATS[name].split()
            for run in usual + (moved if announced or name in _TELLING else []):
                layout = dict(zip(run, wanted, strict=False))
                if self._shows(layout, len(wanted), run not in usual, bool(announced)):
                    yield name, layout
        # Words before narrowPeak's last four columns are strands, to be refused as such.
        layout = dict(zip(self.all[3:], _FORMATS["narrowPeak"].split()[1:], strict=False))
        if self._shows(layout, 4, True, False) and self.all[2] not in self.typed:
            yield "narrowPeak", {self.all[2]: "strand"} | layout

    def _shows(self, layout: dict[int, str], size: int, is_moved: bool, is_announced: bool) -> bool:
        """Whether a layout fits, by more than blanks and small counts, which fit many places."""
        for column, heading in layout.items():
            is_free = role_of(self.headings[column]) in (None, role_of(heading))
            if not (is_free and self._holds(column, heading)):
                return False
            is_blank = set(given(self.sample, column)) <= _NO_NUMBER
            is_summit = role_of(heading) == "summit" and not is_announced
            if is_summit and (is_blank or not could_be_offsets(self.sample, column)):
                return False
            if is_moved and not self._is_unmistakable(column, heading):
                return False
        return len(layout) == size

    def _is_unmistakable(self, column: int, heading: str) -> bool:
        """What a column must show for its format to be known away from its usual place."""
        cells = given(self.sample, column)
        if heading == "summitoffset":
            return all(
                row.holds(cell := row.cells[column]) or (whole(cell) or 0) <= row.end - row.start
                for row in self.sample
            )
        if heading == "blockstarts":
            return _most(cell.startswith("0") for cell in cells) and "," in "".join(cells)
        return heading != "signalvalue" or not set(cells) <= _NO_NUMBER

    def _holds(self, column: int, heading: str) -> bool:
        """Whether most of the cells that a column has are right for a heading."""
        rows = [row for row in self.sample if not is_missing(row.cells[column])]
        is_blank = not rows and heading != "length"
        return is_blank or _most(_fits(row.cells[column], row, heading) for row in rows)

    def _misfit(self, announced: str) -> InputError:
        wanted = _FORMATS[announced].split()
        causes = (
            row.misfit(column, f"its {heading}")
            for column, heading in zip(self.all[2:], wanted, strict=False)
            for row in self.sample
            if not (is_missing(row.cells[column]) or _fits(row.cells[column], row, heading))
        )
        count = f"{self.sample[0].place}: it has {len(self.all) + 3} columns, not {len(wanted) + 5}"
        return InputError(f"{next(causes, count)}; the file's name or track line says {announced}")


def _fits(cell: str, row: Row, heading: str) -> bool:
    """Whether a cell is of the kind that a format has under this heading."""
    match heading:
        case "strand":
            return cell.lower() in STRANDS
        case "thickstart" | "thickend" if any(each.endswith(",") for each in row.cells):
            return True  # Only BED12's lists end so.
        case "thickstart" | "thickend" | "abssummit":
            return cell == "0" or row.holds(cell)
        case "signalvalue" if row.start and row.holds(cell):  # It is BED's thickStart.
            return False
        case "length":
            return whole(cell) in (row.end - row.start, row.end - row.start + 1)
        case "summit" | "summitoffset" | "blockcount":
            return whole(cell) is not None
        case "blocksizes" | "blockstarts":
            return cell.replace(",", "").isdecimal()
        case "summitregion":  # Not the peak's own region, which often serves as its name.
            region = REGION.fullmatch(cell)
            return bool(region and region.group(2, 3) != (str(row.start), str(row.end)))
    return heading == "itemrgb" or are_numbers(cell)
