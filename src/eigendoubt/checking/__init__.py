"""Scoring the segments of an answer against its sources."""
