"""Dose and survival under a record of temperatures."""
