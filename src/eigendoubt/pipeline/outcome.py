"""The typed outcome of one record, and its conversion to the stored format."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from ..checking.table import Table
from ..decision.ambiguity import AmbiguityFeatures
from ..decision.verdict import Decision
from ..measures.definition import Evidence
from ..schema.record import Row
from ..schema.result import Meaning, Result, Run, get_input_fields, get_result_fields
from .usage import Cost

DECISION_FIELDS = ("risk", "verdict", "cause", "reason", "calibrated", "claims")
UNSCORED_DECISION = Decision(None, "abstain", "unchecked", "The record could not be scored.")


@dataclass(frozen=True)
class Outcome:
    """A result, with the intermediate values that evaluation and the service read."""

    input_fields: Row
    run: Run
    generated_fields: Row = field(default_factory=dict)
    scores: dict[str, float | None] = field(default_factory=dict)
    meanings: list[Meaning] | None = None
    decision: Decision | None = None
    error: str | None = None
    cluster_labels: tuple[int, ...] = ()  # Each usable sample's index in `meanings`.
    table: Table | None = None
    ambiguity_features: AmbiguityFeatures | None = None
    evidence: Evidence | None = None
    sweep_evidence: Evidence | None = None
    prompt_key: str = ""
    costs: dict[str, Cost] = field(default_factory=dict)

    @classmethod
    def from_stored(cls, row: Row) -> Self:
        """Wrap a stored result, leaving its fields unchanged."""
        result_fields = {name: row[name] for name in get_result_fields(row) if name in row}
        return cls(
            get_input_fields(row),
            row["run"],
            result_fields,
            row.get("scores", {}),
            error=row.get("error"),
        )

    @cached_property
    def added_fields(self) -> Row:
        """The fields that the result adds to its record, in their stored form."""
        fields = self._get_typed_fields()
        for name in fields.keys() & {"meanings", "claims"}:
            fields[name] = [part.model_dump(exclude_unset=True) for part in fields[name]]
        return self.generated_fields | fields

    def to_dict(self) -> Row:
        return self.input_fields | self.added_fields

    def to_result(self) -> Result:
        fields = self.input_fields | self.generated_fields | self._get_typed_fields()
        result = Result.model_validate({str(name): value for name, value in fields.items()})
        result.run = self.run  # Validation reorders its keys.
        return result

    def _get_typed_fields(self) -> Row:
        fields: Row = {"scores": self.scores}
        if self.meanings is not None:
            fields["meanings"] = self.meanings
        if self.decision:
            fields |= {name: getattr(self.decision, name) for name in DECISION_FIELDS}
        return fields | {"run": self.run} | ({"error": self.error} if self.error else {})
