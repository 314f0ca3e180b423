"""The knowledge file: reading, checking and drafting it."""
