"""What `fit` and `sample` return. `estimates.py` is their base, and `inference.py` what it rests on."""
