"""Putting the controller or a worker together with the features and ``compat``."""
