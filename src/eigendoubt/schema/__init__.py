"""The types that every layer shares: records, results, sources and completions."""
