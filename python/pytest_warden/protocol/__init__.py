"""The typed values that pass between the engine, the controller and the workers."""
