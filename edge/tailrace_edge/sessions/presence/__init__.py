"""Who is in each room: this worker's part of the answer, and telling its subscribers the whole."""
