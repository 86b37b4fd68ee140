"""First motif and CPU time of MEME and STREME on every labelled set in a folder.

    python experiments/benchmarks/discover_sets.py final SETS
    python experiments/benchmarks/discover_peers.py SETS OUT [meme-zoops meme-anr streme]

Writes OUT/SETTING/NAME.bed and OUT/SETTING/NAME.json for each set that lacks them, then prints a
row for each. The time is the program's own, user and system, without the adapter's.
"""

import argparse
import json
import os
from functools import partial
from pathlib import Path

import pandas as pd

from somcore.formats.bed import bed_row
from somcore.motifs.scoring import SiteScorer, read_key
from somcore.sequences import read_fasta
from somsweep.methods.programs import meme, streme
from somsweep.problems.dataset import Dataset

FINDERS = {
    "streme": partial(streme, motifs=1),
    "meme-zoops": partial(meme, motifs=1, mode="zoops"),
    "meme-anr": partial(meme, motifs=1, mode="anr"),
}


def children_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def measure(setting: str, fasta: Path, bed: Path) -> dict[str, object]:
    records = read_fasta(fasta)
    before = children_seconds()
    first = FINDERS[setting](Dataset(records.ids, records.sequences))[0]
    seconds = children_seconds() - before
    rows = [
        bed_row(records.ids[sequence], start, end, "motif_1", 0, strand)
        for sequence, start, end, strand in first.sites.tolist()
    ]
    bed.write_text("".join(rows), "utf-8")
    key = read_key(fasta.with_suffix(".sites.bed"), records)
    scores = SiteScorer(key.sites, [len(text) for text in records.sequences]).score([first.sites])
    return {
        "setting": setting,
        "set": fasta.stem,
        **{name: values[0] for name, values in scores._asdict().items()},
        "score": first.score,
        "cpu_seconds": round(seconds, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("settings", nargs="*", default=list(FINDERS))
    arguments = parser.parse_args()
    rows = []
    for setting in arguments.settings:
        (arguments.out / setting).mkdir(parents=True, exist_ok=True)
        for fasta in sorted(arguments.sets.glob("*.fa")):
            result = arguments.out / setting / f"{fasta.stem}.json"
            if not result.exists():
                result.write_text(json.dumps(measure(setting, fasta, result.with_suffix(".bed"))))
            rows.append(json.loads(result.read_text()))
    print(pd.DataFrame(rows).to_csv(sep="\t", index=False, float_format="%.4f"), end="")


if __name__ == "__main__":
    main()
