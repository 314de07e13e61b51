"""Publishers and statistics in the protocols of Nchan and the push stream module."""
