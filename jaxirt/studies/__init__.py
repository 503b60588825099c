"""Simulation studies: what to run, how to run it, and what came of it."""
