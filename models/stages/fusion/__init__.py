"""Two streams of posteriors to one of scaled likelihoods."""
