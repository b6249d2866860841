"""Reading records from files and data frames, and writing results."""
