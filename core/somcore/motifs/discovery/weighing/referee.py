"""The search for motifs in few sequences, where every one is needed to find them."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from somcore.motifs.discovery import seeds
from somcore.motifs.discovery.alignment import Alignment
from somcore.motifs.discovery.corpus import Corpus, whole_contrast
from somcore.motifs.discovery.outcome import Outcome
from somcore.motifs.discovery.repeats import is_periodic
from somcore.motifs.discovery.settings import LARGE
from somcore.motifs.discovery.weighing.calls import call_sites
from somcore.motifs.discovery.weighing.contest import STRONG, Contest
from somcore.motifs.discovery.weighing.judge import Judge, Verdict
from somcore.motifs.discovery.weighing.modelled import Modelled
from somcore.motifs.discovery.weighing.polish import Polisher
from somcore.motifs.discovery.weighing.runs import enriched_run
from somcore.motifs.discovery.weighing.screen import Screened, screen
from somcore.motifs.discovery.weighing.shared_work import SharedWork
from somcore.motifs.enrichment.scorer import Floats

MAP_BASES = 15_000  # Each cell draws its own samples: this for its map, and `LARGE` for the rest.
CELL_CONTROL = 5  # A cell's sample of the control is so many times its sample of the input.
CONTROL_BASES = 500_000  # The consensus's.
FRAMES = 1  # The consensus finishes the polish.
SPARE_TRIES = 3  # A cell polishes so many more seeds than it gives candidates.
RESCREENED = 25  # Once a strong motif is hidden, so many seeds try again.
SAME = 0.5  # Alignments that agree on this share of their sites are one candidate.


class Weighing:
    """Judges by a Bayes factor against the background, less what the control explains."""

    def __init__(self, corpus: Corpus, control: Corpus | None, widths: range) -> None:
        training = np.concatenate([each.visible for each in (corpus, control) if each])
        self._polisher = Polisher(Modelled.of(corpus, training), widths[0], widths[-1])
        self._control = Modelled.of(control.with_copies(), training) if control else None
        self._widths = widths
        self._shared = SharedWork()

    def cell(
        self,
        k: int,
        trained_map: seeds.MapTrainer,
        priors: list[Floats],
        top: int,
        rng: np.random.Generator,
    ) -> list[tuple[Alignment, float]]:
        """The map learns from all the windows. Its most promising nodes are then polished."""
        corpus = self._polisher.corpus.sample(LARGE, rng)
        nodes = trained_map(corpus.visible[corpus.sample(MAP_BASES, rng).positions()])
        shapes = seeds.spaced_shapes(k, self._widths)
        judge = self._judge(corpus, CELL_CONTROL * corpus.bases, rng)
        queue = self._shared.screen([*priors, *nodes], shapes, judge.polisher)
        verdicts = islice(_distinct(queue, shapes, judge, top + SPARE_TRIES, self._shared), top)
        return [(call_sites(verdict.motif), verdict.merit) for verdict in verdicts]

    def ranked(self, matrices: list[Floats]) -> list[Floats]:
        return [each.seed for each in screen(matrices, self._polisher)]

    def consensus(self, starts: Sequence[Alignment], count: int) -> list[Outcome]:
        corpus = self._polisher.corpus
        contest = self.contest(starts, count)
        motifs = contest.winners()
        set_aside = contest.set_aside()
        if run := enriched_run(whole_contrast(corpus, self._control), self._widths):
            if run.reason:
                set_aside.append(run)
            else:
                motifs.insert(sum(motif.evidence > run.evidence for motif in motifs), run)
        return motifs[:count] + set_aside

    def contest(self, starts: Sequence[Alignment], count: int) -> Contest:
        """The candidates, polished and judged on all the sequences."""
        judge = self._judge(self._polisher.corpus, CONTROL_BASES, np.random.default_rng(0))
        return Contest(judge, starts, count)

    def _judge(self, corpus: Modelled, control_bases: int, rng: np.random.Generator) -> Judge:
        control = self._control and self._control.sample(max(control_bases, 1), rng)
        return Judge(self._polisher.on(corpus), control)


def _distinct(
    queue: list[Screened],
    shapes: tuple[seeds.Shape, ...],
    judge: Judge,
    tries: int,
    shared: SharedWork,
) -> Iterator[Verdict]:
    """Polish the most promising seeds that do not lead to the same sites."""
    motifs: list[Alignment] = []
    tried: list[Alignment] = []
    while queue and tries:
        start = queue.pop(0).sites
        if any(start.shared(other) >= SAME * len(start.likely) for other in tried):
            continue
        motif, tries = shared.polish(start, FRAMES, judge.polisher), tries - 1
        tried += [start, motif]
        is_new = all(motif.agreement(other) < SAME for other in motifs)
        if is_new and not is_periodic(judge.polisher.excess(motif)):
            motifs.append(motif)
            yield judge(motif)
        if motif.evidence > STRONG:  # Every other seed would slide towards it.
            judge = judge.without(motif)
            others = (
                each for each in queue if each.sites.shared(motif) < SAME * len(each.sites.likely)
            )
            again = [each.seed for each in islice(others, RESCREENED)]
            queue = shared.screen(again, shapes, judge.polisher)
