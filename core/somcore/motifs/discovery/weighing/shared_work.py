"""What one cell works out that others of the same search would work out again.

Cells of one k start from the same words, and most go on to hide the same sites of the same motif.
"""

from collections.abc import Sequence

from somcore.motifs.discovery.alignment import Alignment
from somcore.motifs.discovery.seeds import Shape
from somcore.motifs.discovery.weighing.polish import Polisher
from somcore.motifs.discovery.weighing.screen import Screened, screen, word_seeds
from somcore.motifs.enrichment.scorer import Floats


class SharedWork:
    """Keeps results by all that they depend on, so no cell depends on which others have run."""

    def __init__(self) -> None:
        self._words: dict[tuple[bytes, tuple[Shape, ...]], list[Screened]] = {}
        self._polished: dict[tuple[object, ...], Alignment] = {}

    def screen(
        self, seeds: Sequence[Floats], shapes: tuple[Shape, ...], polisher: Polisher
    ) -> list[Screened]:
        """`screen` for these seeds and the enriched words of these shapes."""
        if (key := (polisher.corpus.in_sight, shapes)) not in self._words:
            self._words[key] = screen(word_seeds(polisher.corpus, shapes), polisher)
        screened = self._words[key] + screen(seeds, polisher)
        return sorted(screened, key=lambda each: (-each.evidence, len(each.seed)))

    def polish(self, start: Alignment, frames: int, polisher: Polisher) -> Alignment:
        if (key := (polisher.corpus.in_sight, frames, *start.contents)) not in self._polished:
            self._polished[key] = polisher.polish(start, frames)
        return self._polished[key]
