"""The adapter between the engine and pytest in a worker."""
