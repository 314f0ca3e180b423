"""What the queries that people already run say of a database."""
