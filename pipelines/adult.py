"""Label the census rows of UCI Adult as earning over $50K or not, from 20 labels.

The data is by Barry Becker and Ronny Kohavi (CC BY 4.0).
"""

import sys
from pathlib import Path

if not __package__:  # Run as a file, not with -m.
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from pipelines.uci import UciSet, main

ADULT = UciSet(
    url="https://archive.ics.uci.edu/ml/machine-learning-databases/adult/adult.data",
    n_columns=15,
    classes=("<=50K", ">50K"),
    is_positive=lambda label: label.str.startswith(">50K"),
)

if __name__ == "__main__":
    sys.exit(main(ADULT, __doc__))
