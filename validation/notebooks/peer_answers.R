# Writes peer_answers.csv. Run it from the top folder, with lme4, glmmTMB and freqTLS installed.
suppressPackageStartupMessages(for (name in c("lme4", "glmmTMB", "freqTLS")) library(name, character.only = TRUE))

answers <- function(case, program, fit, ...) {
  value <- c(llf = as.numeric(logLik(fit)), ...)
  data.frame(case, program = paste(program, packageVersion(program)), quantity = names(value), value = signif(value, 9))
}
coefficient <- function(fit, row, column = "Estimate") {
  table <- coef(summary(fit))
  (if (is.list(table)) table$cond else table)[row, column]
}
error <- function(fit, row) coefficient(fit, row, "Std. Error")
term <- function(fit, group) (if (inherits(fit, "glmmTMB")) VarCorr(fit)$cond else VarCorr(fit))[[group]]
sd_of <- function(fit, group, effect = 1) attr(term(fit, group), "stddev")[[effect]]

exact <- lmerControl("bobyqa")
sleep <- lmer(Reaction ~ Days + (1 + Days | Subject), sleepstudy, control = exact)
plates <- lmer(diameter ~ 1 + (1 | plate) + (1 | sample), Penicillin, control = exact)
herds <- glmmTMB(cbind(incidence, size - incidence) ~ period + (1 | herd), cbpp, binomial)
ticks <- glmmTMB(TICKS ~ YEAR + cHEIGHT + (1 | LOCATION) + (1 | BROOD), grouseticks, nbinom2)
colonies <- fit_tls(
  tls_bf(survived | trials(total) ~ time(duration) + temp(temp), CTmax ~ 1 + (1 | colony)),
  data = read.csv("tlsmixed/datasets/colonies.csv", stringsAsFactors = TRUE), family = "beta_binomial", tref = 60, quiet = TRUE
)
natural <- with(colonies$estimates, setNames(estimate, parameter))

rows <- rbind(
  answers("sleepstudy", "lme4", sleep,
    Intercept = coefficient(sleep, 1), Days = coefficient(sleep, 2), `se(Days)` = error(sleep, 2),
    `sd(Intercept|Subject)` = sd_of(sleep, "Subject"), `sd(Days|Subject)` = sd_of(sleep, "Subject", 2),
    `cor(Intercept,Days|Subject)` = attr(term(sleep, "Subject"), "correlation")[1, 2], sigma = sigma(sleep)
  ),
  answers("Penicillin", "lme4", plates,
    Intercept = coefficient(plates, 1), `se(Intercept)` = error(plates, 1),
    `sd(Intercept|plate)` = sd_of(plates, "plate"), `sd(Intercept|sample)` = sd_of(plates, "sample"), sigma = sigma(plates)
  ),
  answers("cbpp", "glmmTMB", herds,
    Intercept = coefficient(herds, 1), `C(period)[T.4]` = coefficient(herds, 4), `se(Intercept)` = error(herds, 1),
    `sd(Intercept|herd)` = sd_of(herds, "herd")
  ),
  answers("grouseticks", "glmmTMB", ticks,
    cHEIGHT = coefficient(ticks, "cHEIGHT"), `se(cHEIGHT)` = error(ticks, "cHEIGHT"),
    `sd(Intercept|LOCATION)` = sd_of(ticks, "LOCATION"), `sd(Intercept|BROOD)` = sd_of(ticks, "BROOD"), shape = sigma(ticks)
  ),
  answers("colonies", "freqTLS", colonies,
    natural[c("CTmax", "z", "k", "low", "up", "phi")], `sd(CTmax.Intercept|colony)` = natural[["sigma_CTmax"]]
  )
)
write.csv(rows, "validation/notebooks/peer_answers.csv", row.names = FALSE)
