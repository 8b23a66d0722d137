"""Building `english`: the speech encoder, its SVM and its dictionary."""
