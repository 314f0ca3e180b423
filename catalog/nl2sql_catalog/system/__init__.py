"""Helpers for the machine that we run on: folders, downloads and background work."""
