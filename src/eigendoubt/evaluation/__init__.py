"""Evaluation of methods, and calibration, on labelled records."""
