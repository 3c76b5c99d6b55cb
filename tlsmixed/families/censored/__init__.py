"""Families of censored responses. A model picks them from its response, so they have no `family=` name."""
