"""Loading, batching and caching the models that a run uses."""
