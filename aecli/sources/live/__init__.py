"""Sources as they arrive: a port, a file that is still being written, or a replayed one."""
