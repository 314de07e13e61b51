"""The edge: holds subscribers, and gives each what follows its cursor."""
