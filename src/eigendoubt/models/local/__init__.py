"""Models that run in this process. All torch code is here."""
