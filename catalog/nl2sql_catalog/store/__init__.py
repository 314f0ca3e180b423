"""The PostgreSQL + pgvector database that holds the index and what users would lose."""
