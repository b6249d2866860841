"""The user's edits to a result file, which rewriting the file must preserve."""

from ..errors import DoubtError
from ..schema.record import Row
from ..schema.result import get_input_fields
from ..utils.unicode import escape_surrogates
from .cells import RECORD_FIELDS, TEXT_FIELDS, is_blank
from .result_cells import format_cell

ANNOTATION_FIELDS = ("correct", "ambiguous", "id", "references", "wrong_spans")


def _is_edited(cell: object, original: object) -> bool:
    texts = (escape_surrogates(format_cell(value)) for value in (cell, original))
    return not is_blank(cell) and cell != original and len(set(texts)) > 1


def find_annotations(failed_row: Row, record: Row) -> Row:
    """Return the notes and labels that the user added to `failed_row`, the result of `record`.

    Raise `DoubtError` if a text to assess was edited: the new result would not describe it.
    """
    original = get_input_fields(record)
    edits = {
        name: value
        for name, value in get_input_fields(failed_row).items()
        if _is_edited(value, original.get(name))
    }
    for name in edits.keys() & {*TEXT_FIELDS, "samples"}:
        # A row that failed after sampling keeps its generated answer and samples.
        is_generated = (
            name in ("answer", "samples") and failed_row.get("samples") and not original.get(name)
        )
        if not is_generated:
            raise DoubtError(f"`{name}` was edited in row {failed_row['run']['row']}, which failed")
    return {k: v for k, v in edits.items() if k not in RECORD_FIELDS or k in ANNOTATION_FIELDS}
