"""Runs over whole files: resumable, and on one machine or many."""
