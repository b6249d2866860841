"""A fake checker that also reports error spans."""

import re

from eigendoubt.models.local.checker import ROW_WIDTH

from . import fakes

SPAN_COLUMN = 3  # After support, contradiction and role.


class ErrorSpanChecker(fakes.Checker):
    """Marks the first number in each segment that does not occur in the source."""

    def check(self, requests):
        results = super().check(requests)
        for request, values in zip(requests, results, strict=True):
            for index, segment in enumerate(request.segments):
                numbers = re.finditer(r"\d+", segment)
                if match := next((item for item in numbers if item[0] not in request.source), None):
                    offset = index * ROW_WIDTH + SPAN_COLUMN
                    values[offset : offset + 2] = match.span()
        return results
