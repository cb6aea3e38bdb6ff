"""The adapter between the engine and the pytest that the user started."""
