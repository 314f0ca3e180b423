"""What the engine knows of PostgreSQL."""
