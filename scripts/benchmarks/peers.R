# Rscript peers.R FOLDER METHOD...: test each NAME.f32 (samples by features) against NAME.y, and write NAME.METHOD.csv.
suppressMessages({library(limma); library(sva); library(edgeR)})
arguments <- commandArgs(TRUE)

methods <- list(
  limma = function(x, design) lmFit(x, design),
  voom = function(x, design) lmFit(voom(calcNormFactors(DGEList(x)), design), design),
  sva = function(x, design) {
    capture.output(found <- sva(x, design, design[, 1]))
    lmFit(x, if (found$n.sv > 0) cbind(design, found$sv) else design)
  }
)

for (labels in Sys.glob(file.path(arguments[1], "*.y"))) {
  y <- scan(labels, quiet = TRUE)
  values <- sub("y$", "f32", labels)
  x <- matrix(readBin(values, "numeric", file.size(values) / 4, size = 4), ncol = length(y))
  for (name in arguments[-1]) {
    set.seed(0)
    seconds <- system.time(fit <- eBayes(methods[[name]](x, cbind(1, y))))[["elapsed"]]
    found <- data.frame(t = fit$t[, 2], q = p.adjust(fit$p.value[, 2], "BH"), seconds)
    write.csv(found, sub("y$", paste0(name, ".csv"), labels), row.names = FALSE)
  }
}
