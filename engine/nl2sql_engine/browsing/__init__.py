"""What the console shows beside answers: the schema, a history, and other people's links."""
