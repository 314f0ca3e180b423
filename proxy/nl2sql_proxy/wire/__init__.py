"""What the wire protocols share: connections, back-pressure, and asking the engine."""
