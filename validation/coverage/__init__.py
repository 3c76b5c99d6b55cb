"""The coverage study: `python -m validation.coverage --help`."""
