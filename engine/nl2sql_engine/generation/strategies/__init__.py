"""Ways to get from a question and its schema to SQL."""
