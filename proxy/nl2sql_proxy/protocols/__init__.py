"""The relays, one for each wire protocol. Each keeps only its transport."""
