source("tests/peers.R")
peers("lme4")
fit <- lmer(Reaction ~ Days + (1 + Days | Subject), sleepstudy, REML = FALSE)
print(confint(fit, method = "profile", signames = FALSE, quiet = TRUE))
