# Records R's fits of the formulas in formulas_in_r.tsv, which it rewrites. Run it in this folder.
library(splines)
i <- 1:60
d <- data.frame(x = (i * 37) %% 61 / 6, z = 2.5 + 1.5 * sin(i), w = pmax(0, 0.3 + cos(i^2)),
                g = c("a", "b", "c")[i^2 %/% 7 %% 3 + 1], h = c("u", "v")[i %/% 4 %% 2 + 1],
                k = 4 + 2 * (i %% 3))
d$y <- 6 + 0.8 * d$x + 2 * (d$g == "b") + sin(i^3)
new <- transform(d[1:3, ], x = c(0.1, 5, 11), w = c(-1, 0, 3))
join <- function(numbers) paste(signif(numbers, 9), collapse = " ")
record <- function(formula) {
  fit <- lm(as.formula(formula), d)
  upper <- tryCatch(predict(fit, new, interval = "prediction")[, "upr"], error = function(e) NULL)
  if (grepl("mean\\(", formula)) upper <- NULL  # R would take the mean of the new rows
  paste(formula, join(coef(fit)), join(sqrt(diag(vcov(fit)))), join(c(upper, numeric())), sep = "\t")
}
formulas <- sub("\t.*", "", readLines("formulas_in_r.tsv"))
writeLines(suppressWarnings(sapply(formulas, record)), "formulas_in_r.tsv")
