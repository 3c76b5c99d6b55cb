"""Estimates and intervals when each group holds few animals."""
