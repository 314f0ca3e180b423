"""From a question to safe SQL. Knows no wire protocol and holds no connection of a caller."""
