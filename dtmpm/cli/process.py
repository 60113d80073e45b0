"""Settings for a process that exists to run one command. A program that calls `main` keeps its own."""

import atexit
import gc

from dtmpm.core.blas import preset_one_blas_thread

_OBJECTS_BETWEEN_COLLECTIONS = 10_000  # At Python's 700, collecting takes a sixth of the time of imports.


def prepare_process() -> None:
    preset_one_blas_thread()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # Or the libraries would be searched for garbage just before it all goes.
