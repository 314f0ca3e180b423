"""The language model: one client, for an endpoint or for the embedded runtime."""
