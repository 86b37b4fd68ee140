"""`discover` and `enrich` on many sets: accuracy, false findings, time and memory.

    python experiments/benchmarks/sets.py enrich DATA/targets/yeast --known jaspar:fungi [--ame]
    python experiments/benchmarks/sets.py discover DATA/targets/yeast [--one-by-one] [--streme]
    python experiments/benchmarks/sets.py enrich DATA/targets/yeast --random 200
    python experiments/benchmarks/sets.py enrich --generated 200 --known jaspar:vertebrates

A folder has promoters.fa.gz, sets.gmt, and each set's matrix in known.meme. A motif is right if it
is a variant of that matrix. --random replaces the sets by so many random ones of the same sizes.
--generated makes so many sets of 1,000 peaks, each with a JASPAR motif in a third of its peaks.
Times are CPU seconds of the whole command, workers included.
"""

import argparse
import resource
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import somcore
from somcore.motifs.known.jaspar import load_motifs
from somcore.motifs.likeness import variants_of
from somcore.sequences import decode, write_fasta

PEAKS, LENGTH, CONTROL = 1000, 200, 1000


def timed(*command):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return output.stdout, sum(after[:2]) - sum(before[:2]), after.ru_maxrss / 1024


def real_sets(folder, random, rng):
    records = somcore.read_fasta(folder / "promoters.fa.gz")
    rows = [line.split("\t") for line in (folder / "sets.gmt").read_text().splitlines()]
    sets = {name: members for name, _, *members in rows}
    key = {motif.name: motif.matrix for motif in somcore.read_motifs(folder / "known.meme")}
    if random:
        sizes = np.resize(list(map(len, sets.values())), random)
        sets = {f"r{n}": rng.choice(records.ids, size, False) for n, size in enumerate(sizes)}
    return dict(zip(records.ids, records.sequences, strict=True)), sets, {} if random else key


def generated_sets(count, rng):
    matrices = [x.matrix for x in load_motifs("jaspar:vertebrates") if len(x.matrix) >= 9]
    letters, sets, key = {}, {}, {}
    for number in range(count):
        name = f"set{number}"
        key[name] = matrix = matrices[number * 7 % len(matrices)]
        gc = rng.uniform(0.35, 0.6, (PEAKS, 1))
        is_strong, side = rng.random((PEAKS, LENGTH)) < gc, rng.integers(2, size=(PEAKS, LENGTH))
        codes = np.where(is_strong, 1 + side, 3 * side)
        sites = (rng.random((PEAKS // 3, len(matrix), 1)) > matrix.cumsum(1)[:, :3]).sum(2)
        codes[: len(sites), 90 : 90 + len(matrix)] = sites
        sets[name] = [f"{name}_{row}" for row in range(PEAKS)]
        letters.update(zip(sets[name], map(decode, codes), strict=True))
    return letters, sets, key


def one_by_one(letters, sets, work, rng):
    """Each set's name, with its file and that of 1,000 other sequences."""
    for name, members in sets.items():
        others = rng.permutation(sorted(set(letters) - set(members)))[:CONTROL]
        groups = {"set.fa": members, "control.fa": others}
        yield name, *(write_fasta(work / x, ((i, letters[i]) for i in groups[x])) for x in groups)


def ame(own, control, work):
    command = ["ame", "--text", "--evalue-report-threshold", 1000, "--control", control]
    text, seconds, _ = timed(*command, own, work / "known.meme")
    best = text.splitlines()[1].split("\t")[2]
    return next(x.matrix for x in load_motifs(work / "known.meme") if x.name == best), seconds


def streme(own, control, work):
    text, seconds, _ = timed(
        "streme", "--p", own, "--n", control, "--dna", "--nmotifs", 5, "--text"
    )
    (work / "streme.txt").write_text(text)
    return load_motifs(work / "streme.txt")[0].matrix, seconds


def discover(own, control, work):
    _, seconds, _ = timed("somsweep", "discover", own, "--control", control, "-o", work / "one")
    return load_motifs(work / "one" / "motifs.meme")[0].matrix, seconds


PEERS = {"ame": ame, "streme": streme, "one-by-one": discover}  # Each gives a set's first motif.


def report(label, firsts, key, seconds):
    right = [name for name in firsts if variants_of(key[name], [firsts[name]], True)[0]]
    print(f"{label}: right first in {len(right)} of {len(key)}, {seconds:.1f} s:", *right[:30])


def main(work):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("command", choices=["discover", "enrich"])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--known", default="jaspar:fungi")
    parser.add_argument("--random", type=int)
    parser.add_argument("--generated", type=int)
    for peer in PEERS:
        parser.add_argument(f"--{peer}", dest="peers", action="append_const", const=peer)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    if options.generated:
        letters, sets, key = generated_sets(options.generated, rng)
    else:
        letters, sets, key = real_sets(options.folder, options.random, rng)
    fasta, gmt, out = write_fasta(work / "all.fa", letters.items()), work / "sets.gmt", work / "out"
    gmt.write_text("".join("\t".join([name, "", *ids]) + "\n" for name, ids in sets.items()))

    is_enrich = options.command == "enrich"
    known = ["--known", options.known] * is_enrich
    _, seconds, peak = timed("somsweep", options.command, fasta, "--sets", gmt, "-o", out, *known)
    table = pd.read_csv(out / ("known.tsv" if is_enrich else "by_set.tsv"), sep="\t")
    motifs = load_motifs(options.known if is_enrich else out / "motifs.meme")
    matrices = {motif.name: motif.matrix for motif in motifs}
    best = table.drop_duplicates("set").set_index("set")
    print(f"{(best.q_value < 0.05).sum()} of {len(sets)} sets have a finding; {peak:.0f} MB")
    if key:
        firsts = best["id" if is_enrich else "motif"].map(matrices)
        report(options.command, firsts.to_dict(), key, seconds)
    else:
        shares = [f"{(table.p_value < limit).mean():.2g} < {limit}" for limit in (0.05, 1e-3)]
        print(f"Of the rows' p-values, {', '.join(shares)}; {seconds:.1f} s")

    (work / "known.meme").write_text(somcore.format_meme(motifs))
    for peer in options.peers or ():
        firsts, total = {}, 0
        for name, own, control in one_by_one(letters, sets, work, np.random.default_rng(0)):
            firsts[name], seconds = PEERS[peer](own, control, work)
            total += seconds
        report(peer, firsts, key, total)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
