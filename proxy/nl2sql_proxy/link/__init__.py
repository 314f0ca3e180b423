"""The link between the relay and the engine, which has a process of its own."""
