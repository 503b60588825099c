# R mirt's figures for agreement_items.py. Arguments: a CSV of scores with a column `group`, item types, the positions
# of the anchors, and a folder to write.
suppressMessages(library(mirt))
arguments <- commandArgs(TRUE)
table <- read.csv(arguments[1])
responses <- table[names(table) != "group"]
types <- strsplit(arguments[2], ",")[[1]]
anchors <- as.integer(strsplit(arguments[3], ",")[[1]])
studied <- setdiff(seq_along(responses), anchors)
classical <- itemstats(responses)
fitted <- multipleGroup(responses, 1, factor(table$group), types, quadpts = 81, TOL = 1e-6, verbose = FALSE,
                        invariance = c(names(responses)[anchors], "free_means", "free_var"),
                        technical = list(NCYCLES = 20000, theta_lim = c(-8, 8)))
tests <- do.call(rbind, lapply(studied, function(place) {
  own <- subset(mod2values(fitted), est & item == names(responses)[place])
  DIF(fitted, unique(own$name), scheme = "add", items2test = place, verbose = FALSE)
}))
figures <- list(
  mean = classical$itemstats$mean, item_rest = classical$itemstats$total.r_if_rm,
  alpha_if_dropped = classical$itemstats$alpha_if_rm, alpha = classical$overall$alpha, chi2 = tests$X2, df = tests$df
)
theta <- matrix(seq(-8, 8, length.out = 801))
focal <- coef(fitted, simplify = TRUE)[[2]]
density <- dnorm(theta, focal$means[1], sqrt(focal$cov[1])) * 0.02
gaps <- sapply(studied, function(item) {
  scores <- sapply(1:2, function(group) expected.item(extract.item(fitted, item, group = group), theta))
  scores[, 2] - scores[, 1]
})
figures$signed_effect <- colSums(gaps * c(density))
figures$unsigned_effect <- colSums(abs(gaps) * c(density))
for (name in names(figures)) writeLines(format(figures[[name]], digits = 10), file.path(arguments[4], name))
