"""From an nginx config that uses Nchan or the push stream module to a config of ours."""
