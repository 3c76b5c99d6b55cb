"""Row kernels: a row's log density and its derivatives, derived by sympy and compiled by numba."""
