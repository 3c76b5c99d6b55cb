"""Time tlsmixed beside the installed peers: ``python -m validation.benchmarks``."""
