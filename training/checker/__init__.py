"""Training the checker. README.md is its model card."""
