"""Debugging in a worker: pdb, editors, snapshots and coding agents."""
