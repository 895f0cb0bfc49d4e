"""Each system: what it reads, its options, and how it is built."""
