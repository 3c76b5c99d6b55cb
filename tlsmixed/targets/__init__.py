"""The quantities that can be named, each a smooth function of the parameters."""
