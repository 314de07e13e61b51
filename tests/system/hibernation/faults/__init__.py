"""Nothing is lost, whatever fails while a channel goes to sleep, sleeps or wakes."""
