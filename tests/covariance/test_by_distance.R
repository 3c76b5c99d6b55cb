# Prints the answers that test_by_distance.py stores.
library(nlme)
library(glmmTMB)
options(digits = 10)
ovary <- transform(as.data.frame(Ovary), s = sin(2 * pi * Time), c = cos(2 * pi * Time))
ovary$visit <- ave(ovary$Time, ovary$Mare, FUN = seq_along)
tight <- lmeControl(msTol = 1e-12, tolerance = 1e-10)
show <- function(fit) print(c(logLik(fit), sigma(fit), coef(fit$modelStruct$corStruct, FALSE), sqrt(diag(vcov(fit)))[2]))

show(lme(follicles ~ s + c, ovary, ~ 1 | Mare, corAR1(form = ~ visit | Mare), control = tight))
show(gls(follicles ~ s + c, ovary, corExp(form = ~ Time | Mare), weights = varIdent(form = ~ 1 | I(Time > 0.5))))
show(gls(yield ~ variety, Wheat2, corExp(form = ~ latitude + longitude)))
ovary$step <- factor(ovary$visit)
counts <- glmmTMB(follicles ~ s + c + ar1(0 + step | Mare), ovary, poisson)
print(c(logLik(counts), attr(VarCorr(counts)$cond$Mare, "stddev")[1], attr(VarCorr(counts)$cond$Mare, "correlation")[2]))
growth <- transform(as.data.frame(Orthodont), visit = factor(age))[-c(3, 10, 48), ]
show(gls(distance ~ Sex + visit, growth, corSymm(form = ~ as.integer(visit) | Subject), varIdent(form = ~ 1 | visit)))
