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
