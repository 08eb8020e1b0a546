"""What a fit reports of its test and its people: goodness of fit, precision and scores."""
