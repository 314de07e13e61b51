"""Looking inside, when parts fail or are large."""
