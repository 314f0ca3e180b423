"""The routes. Those under /v1/console serve only the console, and may change with it."""
