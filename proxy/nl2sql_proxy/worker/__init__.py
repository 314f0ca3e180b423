"""The worker's process, which holds the engine so that its work never stalls the relay."""
