"""A migrated config beside a real nginx, and behind one."""
