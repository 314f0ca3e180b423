"""Questions with parameters: `{name}` in the question, and `:name` in its SQL."""
