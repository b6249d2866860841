"""Prompts for language models, and the parsers of their replies."""
