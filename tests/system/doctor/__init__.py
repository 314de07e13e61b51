"""`tailrace doctor`: each check, passing and failing."""
