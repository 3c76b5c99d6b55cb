"""Assays that vary only the temperature, or only the duration."""
