"""Simulation studies: what intervals cover, and what a design can show."""
