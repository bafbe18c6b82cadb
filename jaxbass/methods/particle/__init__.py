"""Method "particle": a chain for each particle."""
