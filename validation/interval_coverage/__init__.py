"""The coverage study: `python -m validation.interval_coverage --help`."""
