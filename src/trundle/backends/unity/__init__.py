"""The Unity Donkey simulator: its client, a task and a stand-in."""
