"""Programs, compared by their tokens."""
