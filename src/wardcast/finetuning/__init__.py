"""Task models: a network fine-tuned on labels in K folds, beside gradient boosting on the same folds."""
