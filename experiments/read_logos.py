"""Figure 4 of Wang and Tapan (2013): READ's logos beside those of the known sites.

    python experiments/read_logos.py OUT [--data DATA/motifs] [jaspar/NAME ...]

Sweeps READ into the results folder OUT, draws OUT/logos.png, and prints how well each pair agrees.
"""

import argparse
from pathlib import Path

import numpy as np
import xarray as xr

import somsweep
from somcore.motifs.files import Motif
from somcore.motifs.known.matching import KnownMotifs
from somcore.motifs.scoring import read_key
from somcore.motifs.sites import site_matrix
from somcore.sequences import DNA, read_fasta
from somsweep.render.drawing import Figure
from somsweep.render.figure_files import figure_file
from somsweep.render.sequence_figures import aligned_logos

SETS = ["jaspar/CREB1_MA0018.1", "jaspar/SRF_MA0083.1", "jaspar/MEF2A_MA0052.1", "game/CRP"]
COLUMNS = ["known sites", "READ, first motif", "READ, best F of ten"]


def first_and_best(run: xr.Dataset) -> list[np.ndarray]:
    """The matrices of a run's first candidate over all k, and of the best by F of its first ten."""
    pooled = run[["score", "f_measure"]].to_dataframe().nlargest(10, "score")
    matrices = []
    for k, candidate in (pooled.index[0], pooled["f_measure"].idxmax()):
        rows = somsweep.rows(run.sel(k=k), "matrix")
        matrices.append(rows.loc[rows["candidate"] == candidate, list(DNA)].to_numpy(float))
    return matrices


def aligned(found: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, int, float]:
    """``found`` on the known strand, its offset, and the match's p-value (NaN without a match)."""
    for match in KnownMotifs([Motif("found", found)]).matches(known):
        return match.matrix, match.offset, match.p_value
    return found, 0, np.nan


def draw(logos: dict[str, list[tuple[np.ndarray, int, float]]]) -> Figure:
    panels = []
    for name, placed in logos.items():
        factor = Path(name).name.split("_")[0]
        rows = zip(COLUMNS, placed, strict=True)
        panels.append(
            aligned_logos(
                [(f"{factor}: {title}", matrix, offset) for title, (matrix, offset, _) in rows]
            )
        )
    return Figure(panels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--data", type=Path, default=Path("data/motifs"))
    options = parser.parse_intermixed_args()
    datasets = {
        name: {
            "sequences": f"{options.data / name}.fa",
            "sites": f"{options.data / name}.sites.bed",
        }
        for name in options.sets
    }
    axes = {"algorithm": ["read"], "k": {"around_known_width": 3}}
    cube = somsweep.run({"datasets": datasets, "axes": axes}, options.out, workers=0)

    logos = {}
    print("set\tp-value of the first\tof the best")
    for name, files in datasets.items():
        records = read_fasta(files["sequences"])
        known = site_matrix(read_key(files["sites"], records).sites, records.sequences)
        run = cube.sel(dataset=name, algorithm="read").transpose("k", "candidate", ...)
        found = [aligned(matrix, known) for matrix in first_and_best(run)]
        logos[name] = [(known, 0, 0.0), *found]
        print(name, *(f"{p_value:.0e}" for _, _, p_value in found), sep="\t")
    (options.out / "logos.png").write_bytes(figure_file(draw(logos), "png"))


if __name__ == "__main__":
    main()
