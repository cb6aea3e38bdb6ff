"""Forking workers from one that has collected, and the evidence that this is safe. Linux only."""
