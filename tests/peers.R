# Shared by the scripts that print the peers' answers which the tests store. Each script lies beside its test,
# under the test's name. Run one from the top folder, with this package's Python on the PATH:
#     Rscript tests/models/test_glmm_peers.R

options(digits = 10, width = 160)

peers <- function(...) {
  for (name in c(...)) {
    suppressPackageStartupMessages(library(name, character.only = TRUE))
    cat(name, format(packageVersion(name)), "\n")
  }
}

# The data frame that a Python expression gives, among the names of a test module.
frame_from <- function(module, expression) {
  code <- "import runpy, sys; eval(sys.argv[2], runpy.run_path(sys.argv[1])).to_csv(sys.stdout, index=False)"
  command <- paste("PYTHONPATH=tests:. python -c", shQuote(code), shQuote(module), shQuote(expression))
  read.csv(pipe(command), stringsAsFactors = TRUE)
}

# lme4's split plot as tests/results/fitted_examples.py has it, with every seventh row left out.
cake_fit <- function() {
  data <- transform(lme4::cake[(seq_len(270) - 1) %% 7 > 0, ], temp = factor(temp))
  coding <- list(recipe = "contr.sum", temp = "contr.sum")
  lmerTest::lmer(angle ~ recipe * temp + (1 | recipe:replicate), data, contrasts = coding)
}
