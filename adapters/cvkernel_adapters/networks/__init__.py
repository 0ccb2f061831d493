"""What the Keras, torch and RNN adapters share. It imports no framework."""
