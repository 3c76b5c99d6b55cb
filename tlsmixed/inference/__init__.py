"""From an optimum to answers: targets, their Wald, profile and bootstrap intervals, and calibration."""
