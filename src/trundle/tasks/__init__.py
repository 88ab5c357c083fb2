"""The tasks: settings, worlds, step kernels, observations, reward terms and drawing."""
