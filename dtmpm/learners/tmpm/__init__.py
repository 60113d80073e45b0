"""The transductive minimax probability machine. `rounds` is the paper's loop; `fit` takes it to scale."""
