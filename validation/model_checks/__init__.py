"""How often the checks of a model warn, on right models and on wrong ones, and what they cost."""
