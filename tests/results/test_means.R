source("tests/peers.R")
peers("lme4", "lmerTest", "emmeans")
print(as.data.frame(ls_means(cake_fit(), "recipe")))
print(as.data.frame(ls_means(cake_fit(), "recipe", pairwise = TRUE)))

oats <- transform(as.data.frame(nlme::Oats), nitro = factor(nitro))
fit <- lmer(yield ~ Variety * nitro + (1 | Block / Variety), oats)
means <- emmeans(fit, ~ Variety | nitro, lmer.df = "satterthwaite")
adjustments <- c("tukey", "holm", "sidak", "BH", "BY")
print(sapply(adjustments, \(adjust) summary(pairs(means, adjust = adjust))$p.value[1:6]))

with_gap <- lm(yield ~ Variety * nitro, subset(oats, Variety != "Victory" | nitro != 0.6))
print(tail(summary(pairs(emmeans(with_gap, ~ nitro | Variety), adjust = "tukey"))$p.value, 6))

emm_options(lmer.df = "satterthwaite")
control <- lmerControl("bobyqa")
growth <- emtrends(lmer(distance ~ age * Sex + (age | Subject), nlme::Orthodont, control = control), "Sex", "age")
print(as.data.frame(growth))
print(as.data.frame(confint(pairs(growth))))
for (response in c("log(weight)", "sqrt(weight)", "log10(weight + 1)")) {
  fit <- lm(reformulate(c("Diet", "Time"), response), ChickWeight)
  print(as.data.frame(emmeans(fit, "Diet", type = "response"))[1, ])
}

data <- frame_from("tests/results/fitted_examples.py", "mixed()")
fit <- lmer(y ~ a * b + a * poly(x, 2) + (1 | g), data, control = control)
print(as.data.frame(emtrends(fit, ~a, "x", at = list(x = 1), delta.var = 1e-7)))
print(as.data.frame(emmeans(fit, "b", weights = "proportional")))
for (adjust in c("tukey", "sidak", "bonferroni")) print(as.data.frame(confint(pairs(emmeans(fit, "a"), adjust = adjust))))
print(as.data.frame(summary(contrast(emmeans(fit, "a"), "trt.vs.ctrl", adjust = "mvt"), infer = TRUE)))

fit <- glmmTMB::glmmTMB(alive ~ a * x + b + (1 | g), data, binomial)
print(as.data.frame(summary(pairs(emmeans(fit, "a", type = "response"), adjust = "tukey"), infer = TRUE)))
print(as.data.frame(emtrends(fit, ~a, "x")))
print(as.data.frame(emtrends(fit, ~a, "x", at = list(b = "u"), regrid = "response", delta.var = 1e-4)))

fit <- lmer(yield ~ nitro + (1 | Block / Variety), oats, control = control)
print(predict(fit, oats[c(1, 30), ], re.form = ~ (1 | Block)))
