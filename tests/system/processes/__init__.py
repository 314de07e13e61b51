"""What servers do as processes: starting, logging, forking, dying and staying up."""
