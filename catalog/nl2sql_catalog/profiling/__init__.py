"""Describes the values in each column from a sample, and leaves personal data out."""
