"""From lists to a TFDS dataset, and from that to device batches."""
