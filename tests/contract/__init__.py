"""What users and their programs see, checked from outside for each transport on both lanes."""
