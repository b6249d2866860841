import pytest

from eigendoubt.text.provenance import Provenance, trace_values

SOURCE = (
    'Seats cost $29 a month. Returns close 30 days after delivery. The trail is 5 km. {"cents": '
    '23900, "start": "2026-02-17T14:30:00Z"}'
)
QUESTION = "We need 4 seats. The parcel came on March 3."


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("It is 5,000 m.", Provenance.STATED),
        ("It starts at 2:30 pm.", Provenance.STATED),
        ("It starts on 17 February 2026.", Provenance.STATED),
        ("At $29 each, that is $116.", Provenance.LOCAL_ARITHMETIC),
        ("You have until April 2.", Provenance.LOCAL_ARITHMETIC),
        ("You paid $239.", Provenance.SOURCE_ARITHMETIC),
        ("At $29 each, that is $126.", Provenance.UNKNOWN),
        ("You have until April 4.", Provenance.UNKNOWN),
    ],
)
def test_provenance_of_the_last_value(answer, expected):
    assert max(trace_values(QUESTION, SOURCE, answer, "en"))[2] is expected
