# Prints the answers that test_family_peers.py stores: each fit's log likelihood, and then some estimates.
suppressMessages({library(glmmTMB); library(ordinal); library(survival); library(nlme)})
show <- function(name, fit, ...) cat(name, format(c(logLik(fit), ...), digits = 9), "\n")
for (each in c("glmmTMB", "ordinal", "survival", "nlme")) cat(each, format(packageVersion(each)), "\n")
sd_of <- function(fit) sqrt(VarCorr(fit)$cond[[1]][1])

ticks <- lme4::grouseticks
ticks$h <- ticks$cHEIGHT / 100
fit <- glmmTMB(TICKS ~ h + (1 | BROOD), ticks, family = nbinom1, dispformula = ~h)
show("linear variance", fit, fixef(fit)$cond[2], -fixef(fit)$disp[2], sd_of(fit))
fit <- glmmTMB(TICKS ~ h + (1 | BROOD), ticks, family = truncated_poisson, ziformula = ~h)
show("hurdle poisson", fit, fixef(fit)$cond[2], fixef(fit)$zi[2], sd_of(fit))
fit <- glmmTMB(TICKS ~ h + (1 | BROOD), ticks, family = truncated_nbinom2, ziformula = ~h)
show("hurdle negative binomial", fit, fixef(fit)$cond[2], sigma(fit), sd_of(fit))
fit <- glmmTMB(cbind(incidence, size - incidence) ~ period + (1 | herd), lme4::cbpp, family = binomial, ziformula = ~1)
show("zero-inflated binomial", fit, fixef(fit)$cond[2], fixef(fit)$zi, sd_of(fit))
air <- na.omit(airquality[c("Ozone", "Temp", "Month")])
air$excess <- pmax(air$Ozone - 20, 0)
fit <- glmmTMB(excess ~ Temp + (1 | Month), air, family = tweedie)
show("tweedie", fit, fixef(fit)$cond[2], sigma(fit), family_params(fit))

soy <- as.data.frame(Soybean)
normal <- function(p) {  # gnls holds the weights while it moves the curve, so the likelihood is maximised here
  mu <- SSlogis(soy$Time, p[1], p[2], p[3])
  -sum(dnorm(soy$weight, mu, exp(p[4]) * mu^p[5], log = TRUE))
}
fit <- gnls(weight ~ SSlogis(Time, Asym, xmid, scal), soy, weights = varPower())
at <- c(coef(fit), log(fit$sigma * sqrt(1 - 3 / nrow(soy))), coef(fit$modelStruct$varStruct))
show("power, at the estimates of gnls", fit, at[1:3], exp(at[4]), at[5])
best <- optim(at, normal, method = "BFGS", control = list(reltol = 1e-14))
cat("power", format(c(-best$value, best$par[c(1, 5)]), digits = 9), "\n")

# clmm swaps the two Gumbel links: at an SD of zero its "loglog" is the "cloglog" of clm and of the textbooks.
for (link in c("logit", "probit", "loglog")) {
  fit <- clmm(rating ~ temp + contact + (1 | judge), data = wine, link = link)
  show(link, fit, coef(fit)[c(1, 4, 5)], fit$ST[[1]], sqrt(diag(vcov(fit)))[c(1, 5)])
}
fit <- clmm(rating ~ temp + contact + (1 | judge), data = wine, nAGQ = 25)
show("quadrature", fit, coef(fit)[5], fit$ST[[1]])
fit <- clm(rating ~ temp, nominal = ~contact, data = wine)
show("nominal", fit, coef(fit)[c(1, 5, 9)])
fit <- clm(Sat ~ Infl + Type + Cont, weights = Freq, data = MASS::housing)
show("housing", fit, coef(fit)[1], predict(fit, MASS::housing[1, 2:4])$fit)

# Ozone is left-censored at 10 and right-censored at 100, and from 30 to 60 it is known only to the ten.
tens <- air$Ozone >= 30 & air$Ozone < 60
lower <- ifelse(air$Ozone < 10, NA, ifelse(tens, air$Ozone %/% 10 * 10, pmin(air$Ozone, 100)))
upper <- ifelse(air$Ozone > 100, NA, ifelse(tens, lower + 10, pmax(air$Ozone, 10)))
for (dist in c("gaussian", "lognormal", "t")) {
  fit <- survreg(Surv(lower, upper, type = "interval2") ~ Temp, air, dist = dist, parms = if (dist == "t") 4)
  show(dist, fit, coef(fit)[2], fit$scale, sqrt(vcov(fit)[2, 2]))
}
