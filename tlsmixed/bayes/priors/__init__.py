"""Prior distributions, and their joint density for a model's parameters."""
