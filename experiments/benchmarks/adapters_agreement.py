"""Whether the adapters give the sites that the programs gave when run by themselves.

    python experiments/benchmarks/adapters_agreement.py results/read-table2 [--data DATA]

Compares the results of read-table2.toml, motif by motif, with DATA/peer-results/sites.
"""

import argparse
from pathlib import Path

import pandas as pd
import xarray as xr

import somsweep

# Each method's name in the recorded results, and the seed that it had there.
RECORDED = {
    "meme": ("meme-anr", 0),
    "alignace": ("alignace", 1),
    "weeder": ("weeder", 0),
    "streme": ("streme", 0),
}
COLLECTIONS = {"game": "game", "ecoli": "ecoli-regulondb"}
COLUMNS = ["sequence", "start", "end", "strand"]


def our_sites(cell: xr.Dataset) -> pd.DataFrame:
    sites, ids = somsweep.rows(cell, "site"), somsweep.rows(cell, "input")["id"]
    return sites.assign(
        motif_rank=sites["candidate"] + 1,
        sequence=ids.to_numpy()[sites["sequence"]],
        strand=sites["strand"].map({1: "+", -1: "-"}),
    )


def of_motif(sites: pd.DataFrame, rank: int) -> set[tuple]:
    return set(sites.loc[sites["motif_rank"] == rank, COLUMNS].itertuples(index=False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("results", type=Path)
    parser.add_argument("--data", type=Path, default=Path("data"))
    options = parser.parse_args()
    cube = somsweep.open(options.results)
    for algorithm, (setting, seed) in RECORDED.items():
        recorded = pd.read_table(options.data / "peer-results" / "sites" / f"{setting}.tsv.gz")
        same = []
        for dataset in cube["dataset"].values:
            collection, name = dataset.split("/")
            cells = cube.sel(dataset=dataset, algorithm=algorithm, seed=seed)
            if "k" in cells.dims:  # A program's one cell is repeated along the axes that it lacks.
                cells = cells.sel(k=int(cells["known_width"])).isel(map_size=0)
            ours = our_sites(cells)
            theirs = recorded[
                (recorded["collection"] == COLLECTIONS[collection]) & (recorded["dataset"] == name)
            ]
            for rank in theirs["motif_rank"].unique():
                same.append((dataset, rank, of_motif(ours, rank) == of_motif(theirs, rank)))
        table = pd.DataFrame(same, columns=["dataset", "rank", "same"])
        first = table[table["rank"] == 1]
        print(
            f"{algorithm}: the same sites for {first['same'].sum()} of {len(first)} first motifs "
            f"and {table['same'].sum()} of all {len(table)}; first motifs that differ:",
            ", ".join(first.loc[~first["same"], "dataset"]) or "none",
        )


if __name__ == "__main__":
    main()
