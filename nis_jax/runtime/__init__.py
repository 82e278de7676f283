"""The machine and its files: storage, locks, devices, hosts and progress."""
