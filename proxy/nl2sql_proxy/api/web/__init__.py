"""The HTTP API, the console and the monitoring routes. They run in the engine's process."""
