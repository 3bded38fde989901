"""A whole pipeline on this machine: a cluster, worker processes and a replay."""
