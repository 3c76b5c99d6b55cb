"""Models of several traits, with all that is particular to them."""
