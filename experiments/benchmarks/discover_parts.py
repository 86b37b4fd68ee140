"""What each part of `discover` is worth: its scores with that part left out.

    python experiments/benchmarks/discover_parts.py few DATA/motifs/regulons SETS
    python experiments/benchmarks/discover_parts.py many DATA/encode DATA/clip

`few` gives the first motif's F-measure in folders of labelled sets. `many` gives its AUROC on new
sequences. Each is a mean over a folder's sets, and a ± is the standard error of its difference from
the whole search's.
"""

import argparse
import math
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import discover_accuracy
import discover_real
import pandas as pd

from somcore import read_fasta
from somcore.motifs.discovery import alignment, discover, few, many, refine, seeds

WHOLE_WORDS = [seeds.Shape(4, span) for span in (6, 7, 8)]
LEFT_OUT = {
    "few": {
        "maps": patch.object(seeds, "from_map", lambda *_, **__: []),
        "words": patch.object(few, "WORDS", 0),
        "starts from counting": patch.object(few, "_from_counts", lambda *_: []),
        "second starts of one motif": patch.object(few, "VARIANTS", 1),
        "palindromes": patch.object(alignment, "MIRRORED", math.inf),
        "ranking by occupancy": patch.object(few, "OCCUPANCY_WEIGHT", 0),
        "ranking by further sites": patch.object(few, "FURTHER_WEIGHT", 0),
        "leaving a site out of its own matrix": patch.object(alignment, "LEFT_OUT", 0),
    },
    "many": {
        "refinement": patch.object(refine, "STEP_SIZE", 0),
        "spaced words": patch.object(seeds, "shapes", lambda widths: WHOLE_WORDS),
        "cost of columns": patch.object(many, "OVERFIT", 0),
    },
}


def scores(half: str, folder: Path) -> pd.DataFrame:
    """A row for each set."""
    if half == "few":
        paths = sorted(folder.glob("*.fa"))
        with patch.object(discover, "FAILURES", 1):  # To save time: only the first motif counts.
            rows = [discover_accuracy.measure(path, read_fasta(path), False) for path in paths]
        return pd.DataFrame(rows)[["f_measure"]]
    with patch.object(many, "FIRST_BATCH", 1), patch.object(discover, "FAILURES", 1):
        rows = [discover_real.measure(folder, name, 1) for name in discover_real.names(folder)]
    return pd.DataFrame(rows)[["auroc"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("half", choices=LEFT_OUT)
    parser.add_argument("folders", type=Path, nargs="+")
    options, whole = parser.parse_args(), {}
    for part, leaving_out in ({"nothing": nullcontext()} | LEFT_OUT[options.half]).items():
        figures = []
        for folder in options.folders:
            with leaving_out:
                table = scores(options.half, folder)
            errors = (table - whole.setdefault(folder, table)).sem()
            figures += [f"{folder.name} {x} {table[x].mean():.3f} ± {errors[x]:.3f}" for x in table]
        print(f"without {part}", *figures, sep="\t", flush=True)


if __name__ == "__main__":
    main()
