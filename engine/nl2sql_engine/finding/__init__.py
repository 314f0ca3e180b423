"""Takes a question to its SQL: recall, retrieve, generate and pin."""
