"""These tests run quick versions of the scripts under validation/, which is not installed."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
