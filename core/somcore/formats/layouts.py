"""What each column of a table of intervals means: by its heading, or by the format that it is in.

A format is recognised by what most of its cells hold, so one odd cell cannot make a file pass for a
simpler format. The readers then insist on every cell of the columns that they use.
"""

import re
from collections.abc import Container, Iterable, Sequence
from functools import cache
from itertools import product, starmap, takewhile
from operator import itemgetter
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
    "strand": "(peak)?strand|orientation|strandsign",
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

# The columns that follow a peak's end and its name, in formats that need no header.
_BED12 = "score strand thickstart thickend itemrgb blockcount blocksizes blockstarts"
_FORMATS = {
    "gappedPeak": f"{_BED12} signalvalue pvalue qvalue",
    "BED12": _BED12,
    "narrowPeak": "score strand signalvalue pvalue qvalue summitoffset",
    "broadPeak": "score strand signalvalue pvalue qvalue",
    "BED8": "score strand thickstart thickend",
    "BED6": "score strand",
    "BED5": "score",
    "BED with strands": "strandsign",
    "BED with lengths": "length",
    "GRanges": "length strand",
    "MACS": "length abssummit pileup log10pvalue foldenrichment log10qvalue",
    "MACS 1": "length summit tags log10pvalue foldenrichment",
    "SEACR": "totalsignal maxsignal summitregion",
}
GFF = ["seqid", "source", "name", "start", "end", "score", "strand", "phase"]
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
    return cell not in SIGNS and (cell in MISSING or cell.title() in MISSING)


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
    name, layout = _best_layout(sample, headings, first, announced)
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


def _best_layout(
    sample: list[Row], headings: Cells, first: int, announced: str | None
) -> tuple[str, dict[int, str]]:
    """A format, and the heading that it gives to each of its columns, which begin at ``first``.

    A peak may have one name, none or several. Summits and blocks are so telling that their formats
    are also tried with a column of text inserted, and under headings that we do not know.
    """
    cells = sample[0].cells
    # Where bedtools has joined two files, the second interval's columns are not this one's.
    joined = [at for at, cell in enumerate(cells) if cell == sample[0].sequence and not whole(cell)]
    last = max(at for at in range(len(cells)) if any(row.cells[at] for row in sample))
    columns = list(takewhile(lambda at: at not in joined, range(first, last + 1)))[:_MOST_COLUMNS]

    @cache
    def evidence(column: int, heading: str) -> int:
        """-1 if most of a column's cells are wrong for a heading; else 1, if they say anything."""
        rows = [row for row in sample if not is_missing(row.cells[column])]
        is_wrong = rows and not _most(_fits(row.cells[column], row, heading) for row in rows)
        if is_wrong or role_of(headings[column]) not in (None, role_of(heading)):
            return -1
        is_needed = role_of(heading) in ("summit", "length") and not announced
        if is_needed and not (rows and could_be_offsets(sample, column)):
            return -1
        return any(row.cells[column] not in ("0", "-1") for row in rows)  # Both stand for none.

    def shows_encode(used: list[int], votes: dict[str, int]) -> bool:
        """Blanks and numbers fit anywhere. A signal, and summits inside the peaks, do not."""
        summits = ((row.cells[column], row) for column in used[5:] for row in sample)
        return votes["signalvalue"] > 0 and all(
            row.holds(cell) or (whole(cell) or 0) <= row.end - row.start for cell, row in summits
        )

    texts = [column for column in columns if evidence(column, "score") < 0]
    fits = []
    for names, name in product((1, 0, 2, 3), [announced] if announced else _FORMATS):
        wanted = _FORMATS[name].split()
        is_telling = bool(announced or re.search("summit|block", _FORMATS[name]))
        # Mere numbers are a score, a strand or a signal only where they follow the names.
        is_misplaced = not (names and set(columns[1:names]) <= set(texts))
        is_misplaced |= name == "BED5" and len(columns) > 2
        if is_misplaced and "score" in wanted and not is_telling:
            continue
        for inserted in [None, *texts] if is_telling else [None]:
            used = [column for column in columns[names:] if column != inserted][: len(wanted)]
            is_headed = any(headings[column] for column in used) and wanted != ["strandsign"]
            if len(used) < len(wanted) or (is_headed and not is_telling):
                continue
            votes = dict(zip(wanted, map(evidence, used, wanted), strict=True))
            wrong = [heading for heading in wanted if votes[heading] < 0]
            # People put anything in the score. Words for strands are refused when those are read.
            has_words = is_telling and wrong == ["strand"] and used[1] in texts
            is_excused = names == 1 and (wrong == ["score"] or has_words)
            is_usual = names == 1 and inserted is None
            is_shown = name not in ("narrowPeak", "broadPeak") or shows_encode(used, votes)
            if (is_shown or is_usual) and (is_excused or not wrong):
                is_plain = is_telling and names == 1 and not wrong and votes.get("summitoffset", 1)
                merit = is_plain, sum(votes.values()), is_shown
                fits.append((merit, name, {first: "name"} | dict(zip(used, wanted, strict=True))))
    if announced and not fits:
        raise _misfit(sample, columns, announced)
    return max(fits, key=itemgetter(0))[1:] if fits else ("", {})


def _misfit(sample: Sequence[Row], columns: list[int], announced: str) -> InputError:
    wanted = _FORMATS[announced].split()
    causes = (
        row.misfit(column, f"its {heading}")
        for column, heading in zip(columns[2:], wanted[1:], strict=False)
        for row in sample
        if not (is_missing(row.cells[column]) or _fits(row.cells[column], row, heading))
    )
    too_few = f"{sample[0].place}: it has {len(columns) + 3} columns, not {len(wanted) + 4}"
    return InputError(f"{next(causes, too_few)}; the file's name or track line says {announced}")


def _fits(cell: str, row: Row, heading: str) -> bool:
    """Whether a cell is of the kind that a format has under this heading."""
    match heading:
        case "strand":
            return cell.lower() in STRANDS
        case "strandsign":
            return cell in SIGNS or cell == "*"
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
