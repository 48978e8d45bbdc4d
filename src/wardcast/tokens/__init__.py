"""From codes and values to tokens: drug names, value bins and the vocabulary, all fitted on the training split."""
