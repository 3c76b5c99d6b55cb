"""The thermal-load-sensitivity model, with all that is particular to it."""
