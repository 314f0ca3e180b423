"""What a database holds: introspection, samples, the store and retrieval."""
