"""Checks of the models of several traits."""
