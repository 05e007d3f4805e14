"""What every other package uses: errors, whole-file writes, paths, results and plain values."""
