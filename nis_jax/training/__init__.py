"""The loss, the sharded step, the loop, checkpoints and hosts."""
