# Time R mirt or TAM as families.py times the Python tools. mirt's DIF scan is timed on 4 of the 40 items, and projected.
arguments <- commandArgs(trailingOnly = TRUE)
job <- arguments[2]
suppressMessages(library(if (arguments[1] == "r_tam") "TAM" else "mirt", character.only = TRUE))
seconds <- function(call) system.time(call)[["elapsed"]]

for (file in arguments[-(1:2)]) {
  responses <- read.table(file)
  group <- factor((seq_len(nrow(responses)) - 1) %% 2)
  grouped <- function() {
    multipleGroup(responses, 1, group, invariance = c(names(responses), "free_means", "free_var"), verbose = FALSE)
  }
  value <- "null"
  if (arguments[1] == "r_tam") {
    taken <- seconds(fit <- switch(job,
      "1pl" = tam.mml(responses, verbose = FALSE),
      gpcm = tam.mml.2pl(responses, irtmodel = "GPCM", verbose = FALSE),
      groups = tam.mml.2pl(responses, group = group, verbose = FALSE)
    ))
    value <- sprintf("%.4f", -fit$deviance / 2)
  } else if (job == "dif") {
    taken <- seconds(fit <- grouped())
    taken <- taken + 10 * seconds(DIF(fit, c("a1", "d"), scheme = "drop", items2test = 1:4, verbose = FALSE))
  } else if (endsWith(job, "_fit")) {
    fit <- mirt(responses, 1, verbose = FALSE)
    taken <- seconds(if (job == "item_fit") itemfit(fit) else M2(fit))
  } else {
    types <- list("1pl" = "Rasch", "3pl" = "3PL", grm = "graded", gpcm = "gpcm", mixed = rep(c("2PL", "graded"), 20))
    taken <- seconds(fit <- if (job == "groups") grouped() else mirt(responses, 1, types[[job]], verbose = FALSE))
    value <- sprintf("%.4f", extract.mirt(fit, "logLik"))
  }
  peak <- as.numeric(gsub("\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE))) / 1024
  cat(sprintf('{"seconds":%g,"megabytes":%g,"value":%s}\n', taken, peak, value))
  flush(stdout())
}
