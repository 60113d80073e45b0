"""Held rows come with few options, so most remedies are things to do to X or y."""

from dtmpm.errors import Remedy, as_argument

_DEEDS = {
    "categorical": "use astype('category')",
    "date_order": "use pd.to_datetime",
    "decimal": "use pd.to_numeric",
    "delimiter": "give X a column for each value",
    "drop": "drop the column",
    "id": "drop the column",
    "missing": "replace it with NaN",
    "positive": "give y two classes",
    "text": "pass the column alone as X",
}


def as_deed(remedy: Remedy) -> str:
    return _DEEDS.get(remedy.option) or as_argument(remedy)
