"""Publishers and statistics at the locations of Nchan and the push stream module."""
