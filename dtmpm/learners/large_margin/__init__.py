"""Semi-supervised SVM and psi-learning. Start at `fit`."""
