"""Run an exported policy on a robot or a recording, without torch or Numba."""
