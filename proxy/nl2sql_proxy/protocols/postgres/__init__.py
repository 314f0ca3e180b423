"""The PostgreSQL wire protocol: framing, relay, and answers to questions."""
