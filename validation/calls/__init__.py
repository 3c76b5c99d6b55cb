"""Time every public call, for every class of model, on inputs of many shapes."""
