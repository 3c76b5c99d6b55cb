"""The model classes: thin fronts on the one engine."""
