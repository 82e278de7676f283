"""The rankers that NIS is compared with."""
