"""The chaos run: money moves between accounts while processes, servers, connections and disks fail."""
