"""Telling categories from other text: dates, names and keys, and numbers with units."""

import re
from collections.abc import Mapping
from itertools import islice

from oddsmith.design import limits
from oddsmith.design.columns import Unusable

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m|z|utc|[+-]\d\d(:?\d\d)?)?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.] ?\d\d?[-/.] ?(\d\d|\d{4})|(19|20)\d\d-(0\d|1[0-2])"
    rf"|(\d\d?\.?[- ]?)?{_MONTH}[- ]?(\d\d?,? )?(\d\d|\d{{4}})|\d\d?[- ]{_MONTH}"
)
DATE = re.compile(rf"({_DAY})(,?[ t]{_CLOCK})?|{_CLOCK}", re.IGNORECASE)
_MEASUREMENT = re.compile(r"([A-Z]{3} |[<>~≤≥$€£¥₹] ?)?[+-]?\d[\d.,]* ?((?![-_#])\D{0,12}2?)")
KEY_NAME = re.compile(
    r"(?i:(^|[\W_])(id|identifier|index|idx|key|mrn|uuid|row.?names?|unnamed)([\W_\d]|$))"
    r"|[a-z](Id|ID)$|^$"
    r"|(?i:^(patient|subject|participant|person|case|record|row|obs|serial|study|customer|sample)"
    r"[\W_]?(code)?[\W_]?(id|no|nr|num|number)?\.?$)"
)

_JUDGED = 500  # labels, which is enough to tell their kind
_MOST_DOSES = 12  # "10 mg" and the like make a fair factor; more values are measurements
_MOST_UNITS = 4  # keys such as 7590-VHVEG have as many endings as values


def first_date(words: Mapping[str, float]) -> str | None:
    """One of the words, if most are dates or times."""
    judged = list(islice(words, _JUDGED))
    dates = list(filter(DATE.fullmatch, judged))
    return dates[0] if 2 * len(dates) > len(judged) else None


def first_measurement(words: Mapping[str, float]) -> str | None:
    """One of the words, if there are many and most are numbers with a unit."""
    judged = list(islice(words, _JUDGED)) if len(words) > _MOST_DOSES else []
    found = list(filter(None, map(_MEASUREMENT.fullmatch, judged)))
    is_many = len(found) > _MOST_DOSES and 2 * len(found) > len(judged)
    return found[0][0] if is_many and len({m[2] for m in found}) <= _MOST_UNITS else None


def why_unusable(name: str, words: Mapping[str, float]) -> Unusable | None:
    """Judge a column by its distinct texts other than numbers, and the rows that have each."""
    if first_date(words):
        return Unusable.DATES
    count, n_rows = len(words), sum(words.values())
    are_unique = (count >= 10 and count > 0.8 * n_rows) or (count > 30 and count > 0.5 * n_rows)
    if count > limits.COLUMNS:
        return Unusable.KEYS
    are_prose = count > 30 and sum(word.count(" ") for word in words) > 7 * count
    is_measured = first_measurement(words) and not KEY_NAME.search(name)
    return Unusable.KEYS if (are_unique or are_prose) and not is_measured else None
