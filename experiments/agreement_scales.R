# R mirt's figures for experiments/agreement_scales.py, which calls this with a folder of responses and parameters.
suppressMessages(library(mirt))
setwd(commandArgs(TRUE)[1])
figures <- list()

# The model of a table from jaxirt, at that table's values.
given <- function(name, types, factors = 1) {
  data <- read.csv(paste0(name, "_data.csv"))
  rows <- read.csv(paste0(name, ".csv"))
  values <- mirt(data, factors, types, pars = "values")
  for (item in names(data)) {
    own <- function(parameter) rows$estimate[rows$item == item & rows$parameter == parameter]
    d <- own("intercept")
    known <- c(setNames(own("slope"), paste0("a", 1:factors)), setNames(d, paste0("d", if (length(d) > 1) seq_along(d))))
    known <- c(known, g = own("guessing"))
    values$value[values$item == item][match(names(known), values$name[values$item == item])] <- known
  }
  mirt(data, factors, types, pars = values, TOL = NaN, quadpts = if (factors == 1) 241 else 7, verbose = FALSE)
}

types <- c("2PL", "3PL", "graded", "gpcm", "2PL")
base <- given("base", types)
new <- given("new", types)
figures$information <- testinfo(base, matrix(c(-2, 0, 1.5)), individual = TRUE)
figures$marginal <- marginal_rxx(base)
figures$empirical <- empirical_rxx(fscores(base, full.scores.SE = TRUE, quadpts = 241, theta_lim = c(-10, 10)))
sums <- fscores(base, method = "EAPsum", full.scores = FALSE, quadpts = 241, theta_lim = c(-10, 10), verbose = FALSE)
figures$sum_scores <- cbind(sums$F1, sums$SE_F1)

# mirt does not link, so the criteria are minimised here, on its curves.
z <- seq(-6, 6, length.out = 121)
for (method in c("stocking-lord", "haebara")) {
  curves <- if (method == "haebara") probtrace else expected.test
  loss <- function(k) sum(dnorm(z) * (curves(new, matrix((z - k[2]) / k[1])) - curves(base, matrix(z)))^2)
  figures[[method]] <- optim(c(1, 0), loss, control = list(reltol = 1e-15))$par
}

wide <- given("wide", "2PL", 3)
for (method in c("oblimin", "geomin", "varimax", "quartimax")) {
  turned <- summary(wide, rotate = sub("geomin", "geominQ", method), eps = 1e-7, maxit = 10000, verbose = FALSE)
  order <- order(-colSums(turned$rotF^2))
  figures[[method]] <- rbind(unclass(turned$rotF)[, order], turned$fcor[order, order])
}

lsat7 <- expand.table(LSAT7)
fits <- lapply(c("Rasch", "2PL"), function(type) mirt(lsat7, 1, type, TOL = 1e-8, verbose = FALSE))
figures$compare <- unlist(anova(fits[[1]], fits[[2]])[2, c("AIC", "BIC", "X2", "df", "p")])
jsonlite::write_json(figures, "figures.json", digits = 10)
