"""The loss with its explanation terms, and the choice of λ and of the learning rate. Nothing here needs skorch."""
