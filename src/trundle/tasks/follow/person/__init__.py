"""Follow a walking person, alone or through a crowd, with any robot."""
