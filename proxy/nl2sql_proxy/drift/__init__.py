"""Watches the quality of live answers."""
