"""The lab measures the engine's answers, and trains the small models that help it."""
