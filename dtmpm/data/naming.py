"""Names for features that people can read: a hash bucket is called by the word that fills it."""

from collections.abc import Sequence

from dtmpm.core.arrays import Ints
from dtmpm.core.spans import WORDS_SPAN
from dtmpm.data.dataset import Dataset
from dtmpm.data.encoding import Encoding
from dtmpm.data.text import bucket_words


def feature_names(
    dataset: Dataset, features: Sequence[int], row_numbers: Ints, encoding: Encoding | None = None
) -> list[str]:
    """Words are looked for in the given rows: pass those in which the features were found to matter."""
    encoding = encoding or dataset.encoding
    names = {feature: encoding.feature_name(feature) for feature in features}
    rows = None
    for span in encoding.spans:
        buckets = {feature - span.start for feature in features if span.start <= feature < span.stop}
        if span.kind == WORDS_SPAN and buckets:
            rows = dataset.originals(row_numbers) if rows is None else rows
            # A message is one view, but is shown in parts.
            holders = [rows[span.name]] if span.name in rows.column_names else rows.columns
            texts = [text for holder in holders for text in holder.drop_null().to_pylist()]
            column = encoding.named(span.name)
            documents = (column.words(str(text)) for text in texts)
            for bucket, word in bucket_words(documents, column.buckets, buckets, column.stems).items():
                names[span.start + bucket] = f'{span.name} has "{word}"'
    return [names[feature] for feature in features]
