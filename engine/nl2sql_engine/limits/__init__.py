"""Keeps one login from using up the engine or the model."""
