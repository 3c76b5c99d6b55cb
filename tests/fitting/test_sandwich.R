source("tests/peers.R")
peers("sandwich", "clubSandwich", "nlme")
data <- frame_from("tests/fitting/test_sandwich.py", "unbalanced()")
linear <- lm(y ~ a + x, data)
print(sqrt(diag(vcovCL(linear, ~g, type = "HC2"))))
print(sqrt(diag(vcovHC(linear, type = "HC2"))))
counts <- glm(count ~ a + x, poisson, data, control = list(epsilon = 1e-14))
for (fit in list(linear, counts, lme(y ~ a + x, data, ~ 1 | g))) {
  print(as.data.frame(coef_test(fit, "CR2", cluster = data$g))[c("SE", "df_Satt")])
  print(as.data.frame(Wald_test(fit, constrain_zero(2:3), "CR2", cluster = data$g)))
}
