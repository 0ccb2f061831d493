"""What an adapter is given and what it must do, and the `Learner` that the engine sees."""
