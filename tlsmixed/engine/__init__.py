"""Arrays in, arrays out: row kernels, covariance terms, modes, marginal likelihoods and Newton steps."""
