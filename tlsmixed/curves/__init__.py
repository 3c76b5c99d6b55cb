"""Curves: each mean function is one expression, with its parameters, links and starting values."""
