# R mirt's fit statistics for agreement_fit.py. Arguments: a CSV of scored responses, item types, and a folder to write.
suppressMessages(library(mirt))
arguments <- commandArgs(TRUE)
responses <- read.csv(arguments[1])
types <- strsplit(arguments[2], ",")[[1]]
fitted <- mirt(responses, 1, types, quadpts = 121, TOL = 1e-8, technical = list(NCYCLES = 20000, theta_lim = c(-8, 8)),
               verbose = FALSE)
items <- itemfit(fitted, quadpts = 121, theta_lim = c(-8, 8))
whole <- M2(fitted, type = "C2", calcNull = FALSE, quadpts = 121, theta_lim = c(-8, 8))
pairs <- residuals(fitted, type = "Q3", verbose = FALSE)
persons <- personfit(fitted, method = "MAP")
figures <- list(
  s_x2 = items$S_X2, s_x2_df = items$df.S_X2, m2 = whole$M2, m2_df = whole$df, rmsea = whole$RMSEA,
  rmsea_upper = whole$RMSEA_95, srmsr = whole$SRMSR, q3 = pairs[lower.tri(pairs)],
  lz_uncorrected = persons$Zh, infit = persons$infit, outfit = persons$outfit
)
for (name in names(figures)) writeLines(format(figures[[name]], digits = 10), file.path(arguments[3], name))
