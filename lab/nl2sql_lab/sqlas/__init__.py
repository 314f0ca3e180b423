"""SQLAS: scores for correctness, quality and safety, and a diagnosis of each failure."""
