"""Text analysis that needs no model: segments, words, quantities and language."""
