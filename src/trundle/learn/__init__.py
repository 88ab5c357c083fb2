"""PPO, SAC, their networks, checkpoints and export. Sees Gymnasium spaces, never robots."""
