"""What every other package uses: errors, settings, files, threads, kernels, random streams and geometry."""
