# Time R mirt or TAM as features.py times the Python tools. mirt's DIF scan is timed on 4 items, and projected.
arguments <- commandArgs(trailingOnly = TRUE)
feature <- arguments[2]
suppressMessages(library(if (arguments[1] == "r_tam") "TAM" else "mirt", character.only = TRUE))
seconds <- function(call) {
  began <- Sys.time()
  suppressMessages(force(call))
  as.numeric(Sys.time() - began, units = "secs")
}

spent <- 0
for (file in arguments[-(1:2)]) {
  responses <- read.csv(file)
  group <- factor((seq_len(nrow(responses)) - 1) %% 2)
  grouped <- function() {
    multipleGroup(responses, 1, group, invariance = c(names(responses), "free_means", "free_var"), verbose = FALSE)
  }
  value <- "null"
  if (arguments[1] == "r_tam") {
    taken <- seconds(fit <- switch(feature,
      "1pl" = tam.mml(responses, verbose = FALSE),
      gpcm = tam.mml.2pl(responses, irtmodel = "GPCM", verbose = FALSE),
      groups = tam.mml.2pl(responses, group = group, verbose = FALSE),
      tam.mml.2pl(responses, verbose = FALSE)
    ))
    value <- sprintf("%.4f", -fit$deviance / 2)
  } else if (feature == "dif") {
    taken <- seconds(fit <- grouped())
    scan <- seconds(DIF(fit, c("a1", "d"), scheme = "drop", items2test = 1:4, verbose = FALSE))
    taken <- taken + scan * ncol(responses) / 4
  } else if (feature == "item_statistics") {
    taken <- seconds(itemstats(responses))
  } else if (feature %in% c("score", "simulate", "item_fit", "model_fit", "person_fit", "q3")) {
    fit <- mirt(responses, 1, verbose = FALSE)
    taken <- seconds(switch(feature,
      score = fscores(fit, full.scores.SE = TRUE),
      simulate = simdata(model = fit, N = nrow(responses)),
      item_fit = itemfit(fit),
      model_fit = M2(fit),
      person_fit = personfit(fit),
      q3 = residuals(fit, "Q3", verbose = FALSE)
    ))
  } else {
    types <- switch(feature,
      "1pl" = "Rasch", "3pl" = "3PL", grm = "graded", gpcm = "gpcm", nrm = "nominal",
      mixed = rep(c("2PL", "graded"), ncol(responses) / 2), "2PL"
    )
    taken <- seconds(fit <- if (feature == "groups") {
      grouped()
    } else {
      mirt(responses, 1 + (feature == "factors"), types, SE = feature == "se", verbose = FALSE)
    })
    value <- sprintf("%.4f", extract.mirt(fit, "logLik"))
  }
  peak <- as.numeric(gsub("\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE))) / 1024
  cat(sprintf('{"seconds":%g,"megabytes":%g,"value":%s}\n', taken, peak, value))
  flush(stdout())
  if ((spent <- spent + taken) > 3) break
}
