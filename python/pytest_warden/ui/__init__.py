"""Watch mode and the dashboard: a host process, and its part in each run that it starts."""
