"""What `fit` chooses from held-out rows: the shares of spline and process, and the law of the noise."""
