"""Speed, accuracy and validity. The comparisons with other packages need the extra `benchmark`."""
