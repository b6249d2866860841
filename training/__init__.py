"""The scripts and data that produce the shipped weights."""
