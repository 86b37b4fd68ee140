"""`somsweep scan` against FIMO and MOODS: whole processes, from a FASTA file to a file of sites.

    python experiments/benchmarks/scan.py [--megabases 100] [--motifs 1] [--without FIMO]

Needs pyjaspar, pymemesuite and MOODS-python. The sequence is random, with 41% GC; the motifs are
JASPAR's for vertebrates of 8 positions or more, CTCF first. Times are CPU seconds, start-up
included.
"""

import argparse
import math
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

THRESHOLD = 1e-4
# FIMO's default, which pymemesuite offers no way to change for the pseudocounts.
BACKGROUND = [0.2745519509, 0.2254480491, 0.2254480491, 0.2745519509]


def records(fasta):
    """As little parsing as can be, so that the peers' times are their own."""
    for record in Path(fasta).read_text().split(">")[1:]:
        name, _, lines = record.partition("\n")
        yield name, lines.replace("\n", "")


def fimo(motifs, fasta):
    from pymemesuite.common import MotifFile, Sequence
    from pymemesuite.fimo import FIMO

    sequences = [Sequence(letters, name=name.encode()) for name, letters in records(fasta)]
    search = FIMO(threshold=THRESHOLD, max_stored_scores=10_000_000)
    with MotifFile(motifs, symmetrical=True) as file:
        for motif in file:
            for site in search.score_motif(motif, sequences, file.background).matched_elements:
                first, last = sorted((site.start, site.stop))
                place = site.source.accession.decode(), first - 1, last
                print(*place, motif.accession.decode(), 0, site.strand, site.pvalue, sep="\t")


def moods(motifs, fasta):
    from MOODS import scan, tools

    searched = []
    for block in Path(motifs).read_text().split("MOTIF ")[1:]:
        title, summary, *rows = block.strip().split("\n")
        sites = float(summary.split("nsites=")[1])
        counts = zip(*([float(cell) * sites for cell in row.split()] for row in rows), strict=True)
        matrix = tools.log_odds(list(counts), BACKGROUND, 0.1)
        threshold = tools.threshold_from_p(matrix, BACKGROUND, THRESHOLD)
        for strand, each in [("+", matrix), ("-", tools.reverse_complement(matrix))]:
            searched.append((each, threshold, f"{title.split()[0]}\t0\t{strand}", len(rows)))
    matrices, thresholds, labels, widths = zip(*searched, strict=True)
    scanner = scan.Scanner(7)
    scanner.set_motifs(matrices, BACKGROUND, thresholds)
    for name, letters in records(fasta):
        for label, width, hits in zip(labels, widths, scanner.scan(letters), strict=True):
            found = ((hit.pos, hit.score) for hit in hits)
            lines = (f"{name}\t{at}\t{at + width}\t{label}\t{score:.3f}\n" for at, score in found)
            sys.stdout.write("".join(lines))


PEERS = {"FIMO": fimo, "MOODS": moods}


def write_inputs(motif_file, fasta, megabases, count):
    import numpy as np

    from somcore.motifs.files import format_meme
    from somcore.motifs.known.jaspar import jaspar_motifs

    motifs = sorted(jaspar_motifs("vertebrates"), key=lambda m: not m.name.startswith("MA0139."))
    # No site of a shorter motif reaches the threshold, and MOODS would report its best instead.
    motifs = [motif for motif in motifs if len(motif.matrix) >= 8]
    motif_file.write_text(format_meme(motifs[:count], BACKGROUND))
    random = np.random.default_rng(0)
    letters = np.frombuffer(b"AT" * 59 + b"CG" * 41, np.uint8)
    with fasta.open("wb") as file:
        for chromosome in range(1, 6):
            lines = letters[random.integers(200, size=(megabases * 2500, 81), dtype=np.uint8)]
            lines[:, -1] = ord("\n")
            file.write(b">chr%d\n%b" % (chromosome, lines.tobytes()))


def cpu_seconds(command, output):
    before = os.times()
    with output.open("w") as file:
        subprocess.run(command, stdout=file, stderr=subprocess.DEVNULL, check=True)
    return sum(os.times()[2:4]) - sum(before[2:4])


def p_values(path):
    with path.open() as file:
        return {(*row[:4], row[5]): float(row[6]) for row in map(str.split, file)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--megabases", type=int, default=100)
    parser.add_argument("--motifs", type=int, default=1)
    parser.add_argument("--without", choices=PEERS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        motifs, fasta, output = (Path(folder, name) for name in ("m.meme", "g.fa", "sites.bed"))
        command = [
            shutil.which("somsweep", path=Path(sys.executable).parent),
            "scan",
            "--details",
            motifs,
            fasta,
        ]
        write_inputs(motifs, fasta, options.megabases, options.motifs)
        cpu_seconds(command, output)  # Compiles the kernels.
        our_seconds, ours = cpu_seconds(command, output), p_values(output)
        print(f"somsweep {our_seconds:7.2f} s, {len(ours):,} sites")
        for peer in [peer for peer in PEERS if peer != options.without]:
            seconds = cpu_seconds([sys.executable, __file__, peer, motifs, fasta], output)
            theirs = p_values(output)
            shared = ours.keys() & theirs.keys()
            print(
                f"{peer:8} {seconds:7.2f} s ({seconds / our_seconds:.1f}x ours), "
                f"{len(theirs):,} sites, {len(shared):,} shared"
            )
            if peer == "FIMO":
                worst = max(abs(math.log(ours[site] / theirs[site])) for site in shared)
                print(f"         p-values differ by at most {worst:.2%}")


if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1] in PEERS:
        PEERS[sys.argv[1]](*sys.argv[2:])
    else:
        main()
