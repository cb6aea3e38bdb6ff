"""The corpus: real suites on which ``tools/compare.py`` compares warden with plain pytest."""
