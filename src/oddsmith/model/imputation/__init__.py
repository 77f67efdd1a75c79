"""Missing values and rare levels: imputing, pooling, and what a model stores to score any row."""
