"""`tailrace migrate`, from the text of an nginx config to the text of ours."""
