source("tests/peers.R")
peers("glmmTMB")
simulated <- function(arguments) frame_from("tests/models/traits/test_traits.py", sprintf("simulate_traits(%s)", arguments))

counts <- simulated("40, family='poisson', means=[0.5, 1.0, 1.5], within_sd=0, seed=5")
print(logLik(glmmTMB(value ~ 0 + trait + rr(0 + trait | site, d = 1) + diag(0 + trait | site), counts, poisson)))

presences <- simulated("80, family='binomial', loadings=LOADINGS, unique_sd=0, within_sd=0, seed=6")
print(logLik(glmmTMB(value ~ 0 + trait + rr(0 + trait | site, d = 2), presences, binomial)))
