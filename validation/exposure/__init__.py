"""Ramps, traces and fitted repair, held against simulated truth."""
