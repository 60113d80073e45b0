"""Label the network connections of KDD Cup 1999 as normal or attack, from 20 labels.

The data is by Stolfo, Fan, Lee, Prodromidis and Chan, from MIT Lincoln Laboratory's (CC BY 4.0).
"""

import sys
from pathlib import Path

if not __package__:  # Run as a file, not with -m.
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from pipelines.uci import UciSet, main

KDDCUP = UciSet(
    url="https://archive.ics.uci.edu/ml/machine-learning-databases/kddcup99-mld/kddcup.data_10_percent.gz",
    n_columns=42,
    classes=("normal", "attack"),
    is_positive=lambda label: label != "normal.",
)

if __name__ == "__main__":
    sys.exit(main(KDDCUP, __doc__))
