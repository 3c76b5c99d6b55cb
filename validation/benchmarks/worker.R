# Time one job of an R peer, as worker.py does. The argument is the folder with job.json and data.csv.

folder <- commandArgs(trailingOnly = TRUE)[[1]]
job <- jsonlite::fromJSON(file.path(folder, "job.json"))
frame <- read.csv(file.path(folder, "data.csv"))
for (name in job$factors) frame[[name]] <- factor(frame[[name]])
suppressPackageStartupMessages(library(job$program, character.only = TRUE))
parts <- lapply(strsplit(job$formula, ";")[[1]], as.formula)

# freqTLS and glmmTMB compute their standard errors while fitting; lme4 does so on request.
fit <- switch(job$program,
  freqTLS = function() {
    fit_tls(do.call(tls_bf, parts), data = frame, family = job$family, tref = job$tref, quiet = TRUE)
  },
  glmmTMB = function() {
    dispersion <- if (length(parts) > 1) parts[[2]] else ~1
    glmmTMB(parts[[1]], frame, family = job$family, dispformula = dispersion, REML = job$reml)
  },
  nlme = function() {
    gls(parts[[1]], frame, corAR1(form = parts[[2]]), method = if (job$reml) "REML" else "ML")
  },
  lme4 = function() {
    model <- if (job$family == "gaussian") {
      lmer(parts[[1]], frame, REML = job$reml)
    } else {
      glmer(parts[[1]], frame, family = job$family)
    }
    vcov(model)
    model
  }
)

profile_endpoints <- function(model) {
  if (job$program == "freqTLS") {
    return(as.matrix(confint(model, job$targets, method = "profile")[c("conf.low", "conf.high")]))
  }
  limits <- confint(model, method = "profile", signames = FALSE, quiet = TRUE)
  bare <- function(names) gsub("[^[:alnum:]]", "", names)
  # lme4 writes cor(a,b|g) as cor_b.a|g.
  wanted <- sub("^cor\\((.*),(.*)\\|", "cor(\\2,\\1|", job$targets)
  limits[match(bare(wanted), bare(rownames(limits))), , drop = FALSE]
}

model <- if (job$work != "fit") fit()
run <- switch(job$work,
  fit = fit,
  profile = function() profile_endpoints(model),
  bootstrap = function() {
    confint(model, "CTmax", method = "bootstrap", nboot = job$nboot, boot_seed = 1)
    model
  }
)

now <- function() as.numeric(Sys.time())
timed <- function() {
  start <- now()
  result <- run()
  list(seconds = now() - start, result = result)
}

first <- timed()
found <- if (job$work == "profile") {
  list(endpoints = unname(first$result))
} else {
  list(llf = as.numeric(logLik(first$result)))
}
if (file.exists("/proc/self/status")) {
  peak <- grep("^VmHWM", readLines("/proc/self/status"), value = TRUE)
  found$peak_bytes <- 1024 * as.numeric(gsub("\\D", "", peak))
}

seconds <- first$seconds
if (seconds <= job$long_run) {
  deadline <- now() + job$budget
  seconds <- timed()$seconds
  while (length(seconds) < job$max_repeats && now() < deadline) seconds <- c(seconds, timed()$seconds)
}
found$seconds <- I(seconds)
jsonlite::write_json(found, file.path(folder, "measurement.json"), auto_unbox = TRUE, digits = NA, na = "null")
