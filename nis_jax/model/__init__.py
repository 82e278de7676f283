"""The network, the pure scorer and the saved model."""
