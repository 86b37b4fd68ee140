"""The science of somsweep, usable alone: motif finders, maps of HMMs and the files that they read.

Estimators follow scikit-learn: settings go to the constructor, ``fit`` does the work, and results
are attributes that end in ``_``.
"""

import lazy_loader

# The names are in __init__.pyi. Each is imported on first use, so this import compiles nothing.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
