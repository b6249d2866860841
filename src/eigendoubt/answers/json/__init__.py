"""JSON values and tool calls, compared field by field."""
