"""Prior distributions, stated on the natural scale."""
