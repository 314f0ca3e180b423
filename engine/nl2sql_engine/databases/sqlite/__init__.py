"""SQLite, as the engine sees it."""
