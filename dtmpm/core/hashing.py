"""Random numbers that depend only on a row's number, so that chunking cannot change a sample."""

import numpy as np

from dtmpm.core.arrays import Floats, Ints


def row_uniforms(row_numbers: Ints, seed: int) -> Floats:
    """Return a number in [0, 1) for each row, by the SplitMix64 mixing function."""
    state = row_numbers.astype(np.uint64)
    state += np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]
    state *= np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state ^= state >> np.uint64(shift)
        state *= np.uint64(multiplier)
    state ^= state >> np.uint64(31)
    return (state >> np.uint64(11)) * 2.0**-53
