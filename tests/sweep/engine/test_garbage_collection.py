import gc
import weakref

from somsweep.engine.garbage_collection import collecting_seldom


class Cycle:
    def __init__(self):
        self.itself = self


def test_the_garbage_of_a_block_that_imports_nothing_stays_young():
    usual = gc.get_threshold()
    with collecting_seldom():
        garbage = weakref.ref(Cycle())
    gc.collect(1)
    assert garbage() is None
    assert gc.get_threshold() == usual
