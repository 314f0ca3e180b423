"""The small model that runs on this machine when no endpoint is configured."""
