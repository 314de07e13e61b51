"""Serving: routes that know no framework, the two lanes that carry them, and the processes around them."""
