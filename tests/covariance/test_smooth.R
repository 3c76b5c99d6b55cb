# Prints the answers that test_smooth.py stores.
library(mgcv)
cat("mgcv", format(packageVersion("mgcv")), "\n")
show <- function(fit, new) {
  at <- predict(fit, new, se.fit = TRUE)
  cat(format(c(sum(fit$edf) - 1, at$fit, at$se.fit), digits = 7), "\n")
}
show(gam(accel ~ s(times, bs = "cr", k = 20), data = MASS::mcycle, method = "REML"), data.frame(times = c(0, 15, 21, 32, 70)))
fit <- gam(Ozone ~ s(Temp, bs = "cr", k = 8), poisson, airquality, method = "REML")
show(fit, data.frame(Temp = c(60, 75, 90)))
