"""What is particular to thermal assays: starting values, design checks and simulation."""
