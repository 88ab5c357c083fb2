"""The `navigate` task in Gazebo Sim, headless and in lock-step, driven through the pilot."""
