"""Assays whose temperature moves, on ramps or along traces, and fitted repair."""
