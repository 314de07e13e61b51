"""The `[[locations]]` of the config: URLs that speak Nchan's protocol, or the push stream module's."""
