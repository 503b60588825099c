# Time R mirt's MH-RM, without standard errors, on correlated factors that each have an equal run of the items.
arguments <- commandArgs(trailingOnly = TRUE)
cells <- readBin(arguments[1], "integer", file.size(arguments[1]), size = 1)
responses <- as.data.frame(matrix(cells, as.integer(arguments[2])))
m <- as.integer(arguments[3])
began <- Sys.time()
suppressMessages(library(mirt))
loads <- diag(m)[rep(seq_len(m), each = ncol(responses) / m), ]
colnames(loads) <- paste0("F", seq_len(m))
fit <- mirt(responses, mirt.model(loads, COV = diag(m) == 0), itemtype = "2PL", method = "MHRM", verbose = FALSE)
seconds <- as.numeric(Sys.time() - began, units = "secs")
slopes <- rowSums(coef(fit, simplify = TRUE)$items[, seq_len(m)])
peak <- as.numeric(gsub("\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE))) / 1024
cat(sprintf('{"seconds":%g,"megabytes":%g,"slopes":[%s]}\n', seconds, peak, paste(slopes, collapse = ",")))
