"""Small pieces that every layer uses: errors, names, argument checks, files and intervals."""
