"""The HTTP service: the API, the OpenAI-compatible proxy and the page."""
