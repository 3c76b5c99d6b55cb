"""Figures, drawn from arrays and frames. Matplotlib is imported only when one is made."""
