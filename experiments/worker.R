# Time R mirt or TAM as worker.py times the Python tools. The files hold one signed byte a cell, column by column.
arguments <- commandArgs(trailingOnly = TRUE)
tool <- arguments[1]
job <- strsplit(gsub('[][" ]', "", arguments[2]), ",")[[1]]
se <- arguments[3] == "True"
as_json <- function(values) paste0("[", paste(sprintf("%.12g", values), collapse = ","), "]")

for (file in arguments[-(1:3)]) {
  cells <- readBin(paste0(file, ".bytes"), "integer", file.size(paste0(file, ".bytes")), size = 1)
  responses <- as.data.frame(matrix(ifelse(cells < 0, NA, cells), as.integer(job[2])))
  began <- Sys.time()
  fit <- if (tool == "r_tam") {
    TAM::tam.mml.2pl(responses, verbose = FALSE)
  } else {
    suppressMessages(library(mirt))
    mirt(responses, 1, itemtype = if (job[1] == "nrm") "nominal" else "2PL", SE = se, verbose = FALSE)
  }
  seconds <- as.numeric(Sys.time() - began, units = "secs")
  if (tool == "r_tam") {
    slopes <- fit$B[, 2, 1]
    intercepts <- -fit$xsi$xsi
  } else {
    items <- coef(fit, simplify = TRUE)$items
    slopes <- t(items[, "a1"] * if (job[1] == "nrm") items[, grep("^ak", colnames(items))] else 1)
    intercepts <- t(items[, grep("^d", colnames(items))])
  }
  peak <- as.numeric(gsub("\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE))) / 1024
  cat(sprintf('{"seconds":%g,"megabytes":%g,"slopes":%s,"intercepts":%s}\n', seconds, peak, as_json(slopes), as_json(intercepts)))
  flush(stdout())
}
