"""Flags, ini keys and markers, and the settings that are read from them."""
