"""The answer types. Each parses what can be compared exactly; the checker scores the rest."""
