# Time MCMCpack's probit Gibbs sampler, one chain a core, on a file that benchmark.py wrote, and keep its draws beside it.
arguments <- commandArgs(trailingOnly = TRUE)
file <- paste0(arguments[length(arguments)], ".bytes")
n_persons <- as.integer(strsplit(arguments[2], ",")[[1]][2])
responses <- matrix(readBin(file, "integer", file.size(file), size = 1), n_persons)
suppressMessages(library(MCMCpack))
cores <- parallel::detectCores()

began <- Sys.time()
chains <- parallel::mclapply(seq_len(cores), mc.cores = cores, function(seed) {
  MCMCirt1d(responses, burnin = 1000, mcmc = 5000, store.item = TRUE, store.ability = FALSE, seed = seed)
})
seconds <- as.numeric(Sys.time() - began, units = "secs")

# Its predictor is beta * theta - alpha, and nothing fixes the sign of theta.
draws <- lapply(chains, function(chain) {
  slopes <- chain[, grep("^beta", colnames(chain))]
  t(cbind(slopes * sign(mean(slopes)), -chain[, grep("^alpha", colnames(chain))]))
})
writeBin(as.vector(unlist(draws)), paste0(file, ".draws"))
cat(sprintf('{"seconds":%g,"draws":"%s.draws","chains":%d,"sweeps":%d}\n', seconds, file, cores, 5000L * cores))
