"""Scores the engine's answers to a set of questions whose right SQL is known."""
