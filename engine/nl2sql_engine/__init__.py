"""The engine turns a question into safe SQL. It knows no wire protocol and holds no connection."""
