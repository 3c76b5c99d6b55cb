source("tests/peers.R")
peers("survival")
d <- frame_from("tests/models/tls/test_event_times.py", "mixed()")
d$from <- with(d, ifelse(flag == -1 | t == 0, NA, t))
d$to <- with(d, ifelse(flag == 1, NA, ifelse(flag == 2, upper, t)))

for (family in c("lognormal", "loglogistic", "weibull")) {
  fit <- survreg(Surv(from, to, type = "interval2") ~ temp, d, dist = family)
  slope <- coef(fit)[["temp"]]
  log_median <- coef(fit)[[1]] + if (family == "weibull") fit$scale * log(log(2)) else 0
  cat(family, "\n")
  print(c(llf = logLik(fit), CTmax = (log(60) - log_median) / slope, z = -log(10) / slope, sigma = fit$scale / log(10)))
}
