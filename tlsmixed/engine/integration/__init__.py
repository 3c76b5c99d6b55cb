"""The rules that integrate out the random effects. `Marginal` puts any of them behind one objective."""
