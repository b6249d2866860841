"""Synthetic training records whose error labels are exact by construction."""

from .records import generate_records

__all__ = ["generate_records"]
