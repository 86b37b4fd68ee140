"""Computing cells, in a child process that is watched and limited."""
