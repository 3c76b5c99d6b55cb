"""Fit the bundled, simulated heat assay of 15 colonies, and print its summary and BLUPs."""

import tlsmixed as tm

formula = """survived | trials(total) ~ time(duration) + temp(temp)
             CTmax ~ 1 + (1 | colony)"""
res = tm.tls(formula, tm.datasets.load("colonies"), time_unit="minutes").fit()
print(res.summary())
print(res.ranef().round(3).to_string(index=False))
