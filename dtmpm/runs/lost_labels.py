"""Labels that an earlier run had from files which no longer hold them, as when a sheet is saved over."""

import warnings
from collections.abc import Sequence

import numpy as np

from dtmpm.core.origins import Origins
from dtmpm.data.dataset import Dataset
from dtmpm.data.ids import find_ids
from dtmpm.data.labels.files import read_label_files
from dtmpm.data.labels.overlay import ByRow
from dtmpm.data.readers.options import TableOptions
from dtmpm.errors import InputError
from dtmpm.runs.carry import are_alike
from dtmpm.runs.rows import blocks_holding, features_of, ids_of, run_encoding, score_source
from dtmpm.runs.run import Run


def lost_labels(
    earlier: Run, stored: Dataset, labeled: Dataset, files: Sequence[str], table: TableOptions
) -> ByRow:
    """Return them by their rows in `stored`, less those that a file blanks or whose row has changed."""
    had, source = Origins(**earlier.model_file[1].get("origins", {})), labeled.source()
    if not len(had.row_numbers):
        return {}
    before = dict(zip(ids_of(score_source(earlier), had.row_numbers), had.row_numbers.tolist(), strict=True))
    if not (lost := before.keys() - set(ids_of(source, source.origins.row_numbers))):
        return {}
    with warnings.catch_warnings(action="ignore"):  # They were read a moment ago.
        charset = table.charset or stored.encoding.form.charset
        sheets = [each for url in files for each in read_label_files(url, stored.encoding.header, charset)]
    listed = {id_ for sheet in sheets for id_ in sheet.ids}
    matches = find_ids(source, lost - listed).items()
    pairs = sorted((rows[0].row_number, before[id_]) for id_, rows in matches if len(rows) == 1)
    if not pairs:
        return {}
    rows, old = np.array(pairs).T
    try:
        scores = earlier.model.scores(features_of(stored.source(run_encoding(earlier)), rows))
    except InputError:  # Other columns make other rows.
        return {}
    order = np.argsort(np.argsort(old))
    is_same = are_alike(scores, features_of(score_source(earlier), np.sort(old))[order].reshape(scores.shape))
    labels = np.concatenate(
        [block.labels()[inside] for block, inside in blocks_holding(earlier, np.sort(old))]
    )
    kept = zip(rows.tolist(), labels[order].tolist(), had.of(old).tolist(), is_same, strict=True)
    return {row: (earlier.classes[label], origin) for row, label, origin, same in kept if same}
