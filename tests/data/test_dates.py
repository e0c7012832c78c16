from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from textnn.data.dates import moments
from textnn.runtime.errors import TextnnError

FORMS = ["%Y-%m-%d %H:%M", "%Y/%m/%d %H:%M", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d %b %Y, %H:%M", "%d/%b/%y %H:%M"]
MINUTES = st.datetimes(datetime(2001, 1, 1), datetime(2040, 1, 1)).map(lambda own: own.replace(second=0, microsecond=0))


@given(st.lists(MINUTES, max_size=6), st.sampled_from(FORMS))
def test_dates_are_read_as_they_were_written(dates, form):
    dates = [*dates, datetime(2020, 1, 25)]  # which shows where the day is
    assert moments([own.strftime(form) for own in dates], "day").tolist() == [
        own.replace(tzinfo=UTC).timestamp() for own in dates
    ]


def test_time_zones_count():
    first, second = moments(["2024-01-01T23:00:00+05:00", "2024-01-01T19:00:00Z"], "day")
    assert second - first == 3600


@pytest.mark.parametrize(
    "cells", [["25/01/2024", "01/25/2024"], ["01/02/2024"], ["2024-01-01", "May"], ["1", "2", "x"]]
)
def test_what_is_unclear_is_refused(cells):
    with pytest.raises(TextnnError, match="day"):
        moments(cells, "day")
