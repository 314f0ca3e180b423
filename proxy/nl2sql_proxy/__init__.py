"""The ways in: the wire proxy and the command line."""
