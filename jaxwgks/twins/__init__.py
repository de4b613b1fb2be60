"""`Problem.fit`: reads real data, fits one of two models, and reports how like the data the result is."""
