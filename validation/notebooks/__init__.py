"""Method-validation notebooks, stored as jupytext scripts."""
