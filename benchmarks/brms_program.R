# Rscript brms_program.R FORMULA FAMILY PRIORS ROWS.csv FOLDER
# Writes brms's Stan program and data for a model. The first three arguments are R code.
suppressMessages(library(brms))
given <- commandArgs(trailingOnly = TRUE)
value <- function(code) eval(parse(text = code))
model <- list(
  value(given[1]),
  family = value(given[2]),
  prior = value(given[3]),
  data = read.csv(given[4], stringsAsFactors = TRUE)
)
writeLines(do.call(stancode, c(model, backend = "rstan")), file.path(given[5], "program.stan"))
data <- lapply(unclass(do.call(standata, model)), unclass)
shaped <- lapply(data, function(x) list(shape = as.integer(dim(x)), values = as.vector(x)))
jsonlite::write_json(shaped, file.path(given[5], "data.json"), digits = NA)
