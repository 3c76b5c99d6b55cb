source("tests/peers.R")
peers("stats")
fit <- nls(conc ~ SSfol(Dose, Time, lKe, lKa, lCl), Theoph)
print(c(llf = logLik(fit), coef(fit)))
