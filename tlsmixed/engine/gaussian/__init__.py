"""The likelihood of a Gaussian linear model, in closed form."""
