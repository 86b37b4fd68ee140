"""The ``motifs`` problem: a method returns ranked candidates, and a BED key scores their sites."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, StrictBool

from somcore.errors import InputError
from somcore.motifs.candidates import SITE, Candidate, Sites, TrainedMap, join_sites
from somcore.motifs.peak_windows import PeakCount, Peaks, WindowWidth, read_peaks
from somcore.motifs.scoring import Key, SiteScorer, SiteScores, read_key
from somcore.sequences import DNA, Sequences
from somcore.settings import check_setting
from somsweep.problems.dataset import Dataset
from somsweep.problems.findings import FindingsChecker
from somsweep.problems.sequence_inputs import (
    INPUT_VARIABLES,
    SequenceEntry,
    content_digest,
    input_table,
)
from somsweep.protocol import InputFile, Problem, Results, Table

MIN_WIDTH = 4
MAX_WIDTH = 128

# A method that finds nothing gets this empty candidate, so that it scores 0 rather than NaN.
_NO_CANDIDATE = Candidate(np.empty(0, SITE), np.nan, np.empty((0, 4)))


class MotifEntry(SequenceEntry):
    """The keys of a ``[datasets.NAME]`` table for motif finders."""

    sites: InputFile | None = None
    width: Annotated[int, Field(strict=True, ge=MIN_WIDTH, le=MAX_WIDTH)] | None = None
    factors: StrictBool = False
    genome: InputFile | None = None  # With a genome, ``sequences`` is a file of peaks.
    window: WindowWidth | None = None
    strongest: PeakCount | None = None
    # By default peaks keep their strands, since any cell may search one strand only.
    stranded: StrictBool | None = None

    def read_peaks(self, genome: Path) -> tuple[Peaks, Dataset]:
        """The peaks, to read a key against, and what a method may see of them."""
        peaks = read_peaks(
            self.sequences,
            genome,
            window=self.window,
            strongest=self.strongest,
            stranded=self.stranded,
            mask_lower_case=self.mask_lower_case,
        )
        background = self.read_background("dna") or peaks.control
        return peaks, Dataset(peaks.records.ids, peaks.records.sequences, background)


@dataclass
class MotifData:
    """A loaded dataset with its answer key, which methods never see."""

    dataset: Dataset
    key: Key | None = None
    factors: bool = False
    known_width: int | None = None

    @property
    def known_sites(self) -> list[Sites]:
        """The sets of sites that a candidate is scored against."""
        if self.key is None:
            return []
        return list(self.key.by_factor().values()) if self.factors else [self.key.sites]

    @cached_property
    def checker(self) -> FindingsChecker:
        return FindingsChecker(self.dataset)

    @cached_property
    def scorers(self) -> list[SiteScorer]:
        return [SiteScorer(sites, self.checker.lengths) for sites in self.known_sites]


class Motifs(Problem[MotifData]):
    """Loads sequences or peaks, runs a motif finder, and scores its candidates."""

    Entry = MotifEntry
    variables: ClassVar[Mapping[str, str]] = INPUT_VARIABLES | {
        "score": "The method's own score; higher is better, within one method and dataset",
        "width": "Number of positions in the candidate's matrix",
        "sites": "Number of predicted sites",
        "node": "The map's node, counted by rows, that the candidate came from",
        "precision": "Known sites found / (those + predicted sites that overlap no known site)",
        "recall": "Share of the known sites that a predicted site overlaps",
        "f_measure": "Harmonic mean of precision and recall",
        "correlation": "Correlation of predicted with known sites over all bases (nCC)",
        "epochs_run": "Epochs trained before stopping",
        "map_rows": "Rows of the map",
        "map_columns": "Columns of the map",
        "known_width": "The dataset's width, or else the median length of its known sites",
        "factor_name": "The key's name for the factor",
        "site_candidate": "The candidate that the predicted site belongs to",
        "matrix_candidate": "The candidate that this position of a matrix belongs to",
        "neuron_hits": "Number of k-mers that the node attracts; nodes are counted by rows",
        "neuron_score": "The node's score; higher is better",
        "key_factor": "The fourth column of the key",
        "node_matrix_node": "The node that this position of a trained matrix belongs to",
        **{
            f"{table}_{base}": f"Frequency of {base} at this position"
            for table in ("matrix", "node_matrix")
            for base in DNA
        },
        **{
            f"{table}_{column}": text.format(f"the {kind} site")
            for table, kind in [("site", "predicted"), ("key", "known")]
            for column, text in [
                ("sequence", "Row of the dataset's input table, from 0, that {} lies in"),
                ("start", "Start of {}, from 0, on the forward strand"),
                ("end", "End of {}, exclusive"),
                ("strand", "Strand of {}: 1, -1, or 0 where unknown"),
            ]
        },
    }

    def load(self, entry: MotifEntry) -> MotifData:
        records: Peaks | Sequences
        if entry.genome:
            records, dataset = entry.read_peaks(entry.genome)
        elif entry.window or entry.strongest or entry.stranded:
            raise InputError(
                "`window`, `strongest` and `stranded` apply to peaks, which need a `genome`"
            )
        else:
            records, dataset = entry.read("dna", min_length=MIN_WIDTH)
        if entry.sites is None:
            if entry.factors:
                raise InputError("factors = true needs a key that names them: set `sites`")
            return MotifData(dataset, known_width=entry.width)
        key = read_key(entry.sites, records, factors=entry.factors)
        return MotifData(dataset, key, entry.factors, entry.width or key.width)

    def digest(self, data: MotifData) -> str:
        known = [sites.tolist() for sites in data.known_sites]
        return content_digest(data.dataset, data.factors, known)

    def describe(self, data: MotifData) -> Results:
        results: dict[str, Any] = {"input": input_table(data.dataset)}
        if data.known_width:
            results["known_width"] = data.known_width
        if data.key and data.key.factors:
            results["key"] = Table(_columns(data.key.sites) | {"factor": list(data.key.factors)})
            if data.factors:
                results["factor_name"] = ("factor",), np.array(list(data.key.by_factor()))
        return results

    def labels(self, axis: str, rule: Mapping[str, Any], data: MotifData) -> Sequence[int]:
        known = "around_known_width"
        if rule.keys() != {known}:
            raise InputError(f"{axis} = {dict(rule)}: no such rule; write {{ {known} = 3 }}")
        reach = check_setting(known, rule[known], Annotated[int, Field(ge=0)])
        if (width := data.known_width) is None:
            raise InputError(f"{known} needs the dataset's `width`, or `sites` with a site in it")
        widths = range(max(width - reach, MIN_WIDTH), min(width + reach, MAX_WIDTH) + 1)
        if not widths:
            raise InputError(
                f"{known}: the known sites are {width} wide, but a motif is "
                f"{MIN_WIDTH} to {MAX_WIDTH} wide; set the dataset's `width`"
            )
        return list(widths)

    def run(self, train: Callable[[Any], Any], data: MotifData, /) -> Results:
        findings = data.checker.check(train(data.dataset))
        candidates = list(findings.candidates) or [_NO_CANDIDATE]
        results = _candidate_results(candidates)
        if findings.map is not None:
            results |= _map_results(findings.map)
        if data.scorers:
            sites = [candidate.sites for candidate in candidates]
            scores = np.stack([scorer.score(sites) for scorer in data.scorers], axis=-1)
            for name, values in zip(SiteScores._fields, scores, strict=True):
                by_factor = ("candidate", "factor"), values
                results[name] = by_factor if data.factors else (("candidate",), values[:, 0])
        return results


def _columns(sites: Sites) -> dict[str, Any]:
    return {name: sites[name] for name in ("sequence", "start", "end", "strand")}


def _candidate_results(candidates: Sequence[Candidate]) -> dict[str, Any]:
    matrices = [np.asarray(candidate.matrix) for candidate in candidates]
    widths = [len(matrix) for matrix in matrices]
    counts = [len(candidate.sites) for candidate in candidates]
    per_candidate = {
        "score": [candidate.score for candidate in candidates],
        "width": widths,
        "sites": counts,
        "node": [candidate.node for candidate in candidates],
    }
    ranks = np.arange(len(candidates), dtype=np.int16)
    sites = join_sites([candidate.sites for candidate in candidates])
    frequencies = dict(zip(DNA, np.concatenate(matrices, dtype=np.float32).T, strict=True))
    return {
        **{name: (("candidate",), np.array(each, float)) for name, each in per_candidate.items()},
        "site": Table({"candidate": ranks.repeat(counts)} | _columns(sites)),
        "matrix": Table({"candidate": ranks.repeat(widths)} | frequencies),
    }


def _map_results(trained: TrainedMap) -> dict[str, Any]:
    hits, score = np.asarray(trained.hits, np.float32), np.asarray(trained.score, np.float32)
    if hits.ndim != 2 or hits.shape != score.shape:
        raise InputError("a map's hits and score should both have shape (rows, columns)")
    results = {
        "epochs_run": trained.epochs_run,
        "map_rows": hits.shape[0],
        "map_columns": hits.shape[1],
        "neuron": Table({"hits": hits.ravel(), "score": score.ravel()}),
    }
    if trained.matrices is not None:
        matrices = np.asarray(trained.matrices, np.float32)
        if matrices.shape[::2] != (hits.size, 4) or matrices.ndim != 3:
            raise InputError(f"this map's matrices should have shape ({hits.size}, k, 4)")
        nodes = np.arange(hits.size, dtype=np.int32).repeat(matrices.shape[1])
        frequencies = dict(zip(DNA, matrices.reshape(-1, 4).T, strict=True))
        results["node_matrix"] = Table({"node": nodes} | frequencies)
    return results
